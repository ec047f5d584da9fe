"""Refuse scores that are not what they are given as: another set's, or on another scale."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from cxrgate.data.identity import equal_but_for_rounding, same_order
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError
from cxrgate.stats.estimates import FloatArray

# Scores that reach this much further are in other units, and not merely from another hospital.
TIMES_THE_REACH = 5
FAR_ABOVE_ONE = 10
# The share of labels that still agree if the films are the same, and some were read again.
NEARLY_ALL = 0.95


def refuse_mix_ups(
    model: str,
    test_sets: Sequence[TestSet],
    validation: TestSet | None = None,
    declared: Mapping[str, float] | None = None,
) -> None:
    """Hold one model's score tables to each other, and to the thresholds that its maker declared.

    The test sets and the `validation` films must all be different films, on one scale.
    """
    for first, second in combinations([*test_sets, *filter(None, [validation])], 2):
        # Where both have films, the search for copies has more to say. And thresholds may well be
        # fixed on the internal test set, since they are gated elsewhere.
        is_at_home = first.name == INTERNAL and second is validation
        if not (is_at_home or (first.has_films and second.has_films)):
            _refuse_same_scores(model, first, second)
    refuse_other_scales(model, test_sets, validation, declared)


def refuse_other_scales(
    model: str,
    test_sets: Sequence[TestSet],
    validation: TestSet | None = None,
    declared: Mapping[str, float] | None = None,
) -> None:
    """Refuse a threshold, declared or fixed on `validation`, that is off the test scores' scale."""
    for cases in (cases for test_set in test_sets for cases in test_set.labelled):
        finding, scores = cases.finding, cases.scores[model]
        if declared and finding in declared:
            refuse_a_threshold_off_the_scale(model, finding, scores, declared[finding])
        elif validation and finding in validation.findings:
            _refuse_two_scales(model, finding, validation[finding].scores[model], scores)


def _refuse_same_scores(model: str, first: TestSet, second: TestSet) -> None:
    for finding in sorted(set(first.findings) & set(second.findings)):
        ours, theirs = (_scored_films(test_set, finding, model) for test_set in (first, second))
        # Cohorts may overlap a little, as when patients are moved between hospitals.
        if 0 < len(ours.index.intersection(theirs.index)) < min(len(ours), len(theirs)) / 2:
            continue
        if _match_by_id(ours, theirs) or _hold_the_same_values(ours, theirs):
            raise InputError(
                f"The {second.name} table of {model} holds the very scores of {first.name}.\n"
                "Give each set the scores of its own films, which must be other films."
            )


def _scored_films(test_set: TestSet, finding: str, model: str) -> pd.DataFrame:
    cases = test_set[finding]
    films = pd.Index(test_set.images["image_id"].iloc[cases.labelled.rows])
    return pd.DataFrame({"label": cases.labelled.labels, "score": cases.scores[model]}, films)


def _match_by_id(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Order alone proves nothing, since two tables may each be sorted and then numbered."""
    first, second = first.align(second, join="inner", axis="index")
    scores = first["score"].to_numpy(), second["score"].to_numpy()
    return same_order(*scores) and (
        (first["label"] == second["label"]).mean() >= NEARLY_ALL or equal_but_for_rounding(*scores)
    )


def _hold_the_same_values(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Tell whether the labels and scores are the same ones, under whichever ids."""
    first, second = (films.sort_values(["label", "score"]) for films in (first, second))
    return np.array_equal(first["label"], second["label"]) and equal_but_for_rounding(
        first["score"].to_numpy(), second["score"].to_numpy()
    )


def refuse_a_threshold_off_the_scale(
    model: str, finding: str, scores: FloatArray, threshold: float
) -> None:
    """A threshold of 0.5 would flatter the sensitivity of percentages, and one of 50 call none."""
    low, high = scores.min(), scores.max()
    if low >= 0 and ((0 < threshold <= 1 and high > FAR_ABOVE_ONE) or threshold > 1 >= high):
        raise InputError(
            f"The {finding} scores of {model} run from {_span(scores)}, and its threshold is "
            f"{threshold:g}.\nGive both on the same scale. If they are, make that plain by "
            "dividing both until the scores lie between 0 and 1."
        )


def _refuse_two_scales(model: str, finding: str, before: FloatArray, after: FloatArray) -> None:
    """A threshold from probabilities would call every percentage positive, and few logits."""
    are_shares = [bool(scores.min() >= 0 and scores.max() <= 1) for scores in (before, after)]
    smaller, larger = sorted(np.abs(scores).max() for scores in (before, after))
    if not all(are_shares) and (any(are_shares) or larger > TIMES_THE_REACH * smaller):
        raise InputError(
            f"The {finding} scores of {model} run from {_span(before)} on the validation films, "
            f"and from {_span(after)} on the test films.\n"
            "One threshold cannot serve both. Export them on the same scale."
        )


def _span(scores: FloatArray) -> str:
    return f"{scores.min():.3g} to {scores.max():.3g}"
