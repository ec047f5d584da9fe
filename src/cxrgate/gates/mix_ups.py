"""Refuse scores that are not what they are given as. Films are rows of a label and a score."""

import numpy as np
import pandas as pd

from cxrgate.data.sheets import TableSource
from cxrgate.data.test_set import Cases
from cxrgate.errors import InputError
from cxrgate.metrics.input_tables import Reading
from cxrgate.stats.estimates import FloatArray

# With fewer different scores than this, two honest tables can agree by chance.
TELLING = 10
# float32 holds about this many.
MOST_DECIMALS = 6
FAR_ABOVE_ONE = 10
# Of the labels, if the films are the same and some were read again.
NEARLY_ALL = 0.95


def refuse_labels_as_scores(
    films: pd.DataFrame, finding: str, table: TableSource, reading: Reading
) -> None:
    """A model may give calls of 0 and 1, but not faultless ones, nor beside its real scores."""
    if films["score"].nunique() != 2:
        return
    sheet = reading.open(table)
    others = [
        heading
        for column, heading in sheet.headings.items()
        if column != finding and finding in column and sheet.cells[column].nunique() > 2
    ]
    remedy = f'Give a table with the model\'s scores under "{finding}", and no labels.'
    if ((films["score"] == films["score"].max()) == films["label"]).all():
        raise InputError(f"{table}: the scores for {finding} are its labels.\n{remedy}")
    if others:
        raise InputError(
            f'{table}: "{finding}" has only two values, as labels do, and "{others[0]}" '
            f"looks like its scores.\n{remedy}"
        )


def refuse_same_scores(
    first: pd.DataFrame, second: pd.DataFrame, tables: tuple[TableSource, TableSource], role: str
) -> None:
    """`second` is given as other films than `first`, of which `role` names the kind."""
    if _match_by_id(first, second) or _hold_the_same_values(first, second):
        raise InputError(
            f"{tables[1]} holds the very scores of {tables[0]}.\n"
            f"{role.capitalize()} scores must be of other films."
        )


def refuse_a_threshold_off_the_scale(cases: Cases, model: str, threshold: float) -> None:
    """A threshold of 0.5 would flatter the sensitivity of percentages, and one of 50 call none."""
    low, high = cases.scores[model].min(), cases.scores[model].max()
    if low >= 0 and ((0 < threshold <= 1 and high > FAR_ABOVE_ONE) or threshold > 1 >= high):
        raise InputError(
            f"The {cases.finding} scores of {model} run from {low:.3g} to {high:.3g}, and its "
            f"threshold is {threshold:g}.\nGive both on the same scale. If they are, make that "
            "plain by dividing both until the scores lie between 0 and 1."
        )


def are_the_same(first: FloatArray, second: FloatArray) -> bool:
    """Of the same films. Any rounding or change of scale keeps their order."""
    return _are_equal(first, second) or _rank_alike(first, second)


def scored_films(cases: Cases, images: pd.DataFrame, model: str) -> pd.DataFrame:
    films = pd.Index(images["image_id"].iloc[cases.labelled.rows])
    return pd.DataFrame({"label": cases.labelled.labels, "score": cases.scores[model]}, films)


def _are_equal(first: FloatArray, second: FloatArray) -> bool:
    """Allow for either having been rounded."""
    decimals = min(_decimals(first), _decimals(second))
    if min(len(np.unique(first)), len(np.unique(second))) < TELLING:
        decimals = MOST_DECIMALS
    return bool(np.abs(first - second).max(initial=0) <= 0.51 * 10.0**-decimals + 1e-7)


def _rank_alike(first: FloatArray, second: FloatArray) -> bool:
    is_telling = min(len(np.unique(first)), len(np.unique(second))) >= TELLING
    return is_telling and bool((np.diff(second[np.lexsort((second, first))]) >= 0).all())


def _match_by_id(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Order alone proves nothing, since two tables may each be sorted and then numbered."""
    one, other = first.align(second, join="inner", axis="index")
    scores = one["score"].to_numpy(), other["score"].to_numpy()
    return _rank_alike(*scores) and (
        (one["label"] == other["label"]).mean() >= NEARLY_ALL or _are_equal(*scores)
    )


def _hold_the_same_values(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Under other ids, the labels and scores are still the same ones."""
    one, other = (films.sort_values(["label", "score"]) for films in (first, second))
    return np.array_equal(one["label"], other["label"]) and _are_equal(
        one["score"].to_numpy(), other["score"].to_numpy()
    )


def _decimals(scores: FloatArray) -> int:
    exact = (n for n in range(MOST_DECIMALS) if np.abs(scores.round(n) - scores).max() < 1e-9)
    return next(exact, MOST_DECIMALS)
