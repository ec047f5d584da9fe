"""Attach labels to films, and find the weeks in which the model's own scores chose them."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from cxrgate.data.findings import can_supply
from cxrgate.data.inputs import Layout, film_ids, read_labels, refuse_repeated_films
from cxrgate.data.sheets import Sheet, TableSource
from cxrgate.data.sheets.sheet import mismatch_cause
from cxrgate.data.tables import BY_MODEL, is_among
from cxrgate.data.test_set import merged_labels
from cxrgate.errors import InputError
from cxrgate.monitoring.films import LABEL, LABEL_IDS, REPORT_LABEL, SCORE, Films
from cxrgate.monitoring.signals import Stream
from cxrgate.stats.estimates import BoolArray, FloatArray, IntArray

log = logging.getLogger(__name__)

# Labels were chosen if high scores are this much commoner or rarer among them, and clearly so.
CHOSEN_ODDS_RATIO, CHOSEN_Z = 1.5, 4
# Short blocks show when the choosing began, and long ones show it where labels are few.
BLOCK_WEEKS = (1, 4, 13, 52)


def labels_for(films: Films, source: TableSource, layout: Layout) -> pd.DataFrame:
    """Read a column of labels for each finding and kind, with a row for each of the films.

    An id may name a film, or a whole study.
    """
    findings = films.named(SCORE)
    rows, truth = read_labels(layout.open(source, "image_id"), findings, layout)
    refuse_repeated_films(rows)
    truth = truth.astype("float32")
    for merged in set(findings) - set(truth):
        if can_supply(merged, truth.columns):
            truth[merged] = merged_labels(truth, merged)
    if (truth := truth.filter(findings).dropna(axis="columns", how="all")).empty:
        raise InputError(f"{source} labels none of {', '.join(findings)}. Check their names.")
    ids = _ids_among(films.table, listed := film_ids(rows))
    if ids.isna().all():
        raise InputError(
            f'{source} labels none of the films. Its ids are like "{listed.iloc[0]}".\n'
            + (
                mismatch_cause(listed, films.table["image_id"])
                or "Give each film's image_id, instance UID or accession number as image_id."
            )
        )
    if strangers := (~is_among(listed, ids.dropna())).sum():
        log.warning(f"{source}: {strangers:,} ids are of no film so far, and are passed over.")
    if "weight" in rows.cells:
        truth = truth[_equal_chance_sample(rows)]
    sources = rows.cells.get("label_source", pd.Series("", listed.index))
    by_model = sources.str.lower().str.startswith(BY_MODEL)[truth.index]
    kinds = {LABEL: truth[~by_model], REPORT_LABEL: truth[by_model]}
    labels = pd.concat([own.add_prefix(kind) for kind, own in kinds.items()], axis="columns")
    labels = labels.set_axis(pd.Index(listed[labels.index])).reindex(ids).set_axis(ids.index)
    return labels.dropna(axis="columns", how="all")


def with_labels(films: Films, labels: pd.DataFrame) -> Films:
    """Add labels to the films. A label replaces an earlier one of its kind."""
    columns = {
        str(name): given.fillna(films.table.get(name, np.nan)) for name, given in labels.items()
    }
    return replace(films, table=films.table.assign(**columns))


def _ids_among(table: pd.DataFrame, listed: "pd.Series[str]") -> "pd.Series[str]":
    found = pd.Series(np.nan, table.index, "str")
    for column in table.columns.intersection(list(LABEL_IDS)):
        ids = table[column]
        # A file's name may come again in another day's export.
        is_clear = column != "image_id" or ~ids.duplicated(keep=False)
        found = found.fillna(ids.where(is_among(ids, listed) & is_clear))
    return found.astype("str")


def _equal_chance_sample(sheet: Sheet) -> "pd.Series[bool]":
    """Thin a weighted sample until every film of the hospital had the same chance to be in it.

    The tests then hold as they are. A film's lot depends on its id alone, so runs agree.
    """
    ids, weights = film_ids(sheet), sheet.numbers("weight")
    sheet.refuse(weights <= 0, "weight", "is not above 0", "Give how many films each stands for.")
    lots = pd.util.hash_array(ids.to_numpy(object)) / 2**64
    if not (kept := weights / weights.max() >= lots).all():
        log.warning(
            f"{sheet.path}: {kept.sum():,} of its {len(ids):,} films are used, drawn by "
            "their weights so that they stand for all the films equally."
        )
    return kept


def in_chosen_weeks(films: Stream, kind: str, finding: str, cuts: Iterable[float]) -> BoolArray:
    """Mark the labelled films of the weeks in which labelled films score unlike the rest.

    That is so on a triage list, where an unchanged model would seem to have lost its AUC. The test
    is Mantel and Haenszel's (1959), by day, with a variance that allows for returning patients.
    """
    scores, is_labelled = films.column(SCORE + finding), ~np.isnan(films.column(kind + finding))
    scored = np.flatnonzero(~np.isnan(scores))
    chosen = np.zeros(len(scores), bool)
    if is_labelled[scored].all() or not is_labelled[scored].any():
        return chosen
    day = films.table["time"].dt.normalize().factorize()[0][scored]
    labelled, patients = is_labelled[scored].astype(float), films.patients[scored]

    def share_in_day(marks: FloatArray) -> FloatArray:
        return (np.bincount(day, marks) / np.bincount(day).clip(1))[day]

    labelled_share = share_in_day(labelled)
    for cut in cuts:
        high = (scores[scored] >= cut).astype(float)
        high_share = share_in_day(high)
        surplus = (labelled - labelled_share) * (high - high_share)
        variance = labelled_share * (1 - labelled_share) * high_share * (1 - high_share)
        for weeks in BLOCK_WEEKS:
            block = films.weeks[scored] // weeks
            spread = np.maximum(np.bincount(block, variance), _squares(block, patients, surplus))
            is_clear = np.bincount(block, surplus) ** 2 > CHOSEN_Z**2 * spread
            # A day whose films all have labels says nothing of how they are chosen.
            partly = labelled * (labelled_share < 1)
            seen, due = (_odds(block, partly, marks) for marks in (high, high_share))
            is_large = np.maximum(seen / due, due / seen) > CHOSEN_ODDS_RATIO
            chosen[scored] |= (is_clear & is_large)[block] & (labelled_share < 1)
    return chosen & is_labelled


def _squares(block: IntArray, patients: IntArray, values: FloatArray) -> FloatArray:
    """Add up each patient's values in a block, and then the squares of those sums."""
    span = patients.max() + 1
    place, keys = pd.factorize(block * span + patients)
    return np.bincount(keys // span, np.bincount(place, values) ** 2).astype(float)


def _odds(block: IntArray, counted: FloatArray, marks: FloatArray) -> FloatArray:
    yes, no = (np.bincount(block, counted * side) + 0.5 for side in (marks, 1 - marks))
    return yes / no
