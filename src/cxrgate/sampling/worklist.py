"""Films for a radiologist to read again: where model and label disagree most, and some by lot.

Mending only the labels that a model disputes flatters it. The films drawn by lot show how many
labels are wrong where it does not object, and the reader cannot tell the two kinds apart.
"""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from cxrgate.data.sheets import read_sheet, write_sheet
from cxrgate.data.tables import KEY, TRUTH, conform, is_among, load_table, save_table
from cxrgate.data.test_set import Cases, TestSet
from cxrgate.errors import InputError
from cxrgate.sampling.design import draw
from cxrgate.stats.estimates import BoolArray, FloatArray, wins_over

log = logging.getLogger(__name__)

OF_EACH_KIND = 50
NAMING = ["image_id", "patient_id", "path"]
DISPUTED, BY_LOT = "disputed", "by lot"
LABELS = ".labels"
KEPT = {**TRUTH, "is_listed": "bool", "has_design": "bool"}
# Most true errors are disputed by a good model, so only all of them, but for a slip, show a choice.
NEARLY_ALL, ALL, MOST_DISPUTED = 0.9, 0.98, 0.1


def disagreement(labels: BoolArray, scores: FloatArray) -> FloatArray:
    """Give the chance of the other label, from each film's rank, so that any scale will do."""
    normal = special.ndtri(wins_over(scores, scores) / len(scores))
    ill, well = normal[labels], normal[~labels]
    within = np.concatenate([ill - ill.mean(), well - well.mean()]).var()
    # Linear discriminant analysis. A model that ranks backwards has no grounds to dispute anything.
    slope = max(0.0, ill.mean() - well.mean()) / max(within, 1e-6)
    log_odds = slope * (normal - (ill.mean() + well.mean()) / 2) + special.logit(labels.mean())
    return special.expit(np.where(labels, -log_odds, log_odds))


def worklist(test_set: TestSet, model: str, findings: Iterable[str]) -> pd.DataFrame:
    """Give a row for each film and finding to read, in an order that gives nothing away."""
    random, parts = np.random.default_rng(0), [pd.DataFrame()]
    for cases in (test_set[finding] for finding in findings if finding in test_set.findings):
        sample, scores = cases.labelled, cases.scores[model]
        if not sample.has_both_classes:
            continue
        count = min(OF_EACH_KIND, len(scores) // 4)
        order = np.argsort(-disagreement(sample.labels, scores), kind="stable")
        strata = pd.Series(BY_LOT, range(len(scores)), dtype="str")
        strata.iloc[order[:count]] = DISPUTED
        sizes = strata.value_counts()
        chosen = draw(strata, sizes.clip(upper=count), sample.patients, random)
        films = test_set.images.iloc[sample.rows[chosen]].filter(NAMING)
        parts.append(
            films.assign(
                finding=cases.finding,
                label=sample.labels[chosen].astype(int),
                score=scores[chosen],
                chosen=strata.array[chosen],
                weight=sample.weights[chosen] * strata.map(sizes).to_numpy()[chosen] / count,
            )
        )
    return pd.concat(parts).sample(frac=1, random_state=0)


def write_worklist(rows: pd.DataFrame, folder: Path, cohort: str) -> None:
    """The reader gets a sheet with no label and no score. Those are in its key."""
    name = _file_name(cohort, ".csv")
    if _has_been_read(folder / name):
        log.warning(f"{folder / name} has answers, so it is kept. Move it to get a new worklist.")
    elif not rows.empty:
        write_sheet(
            rows.drop(columns=["score", "chosen", "weight"]).assign(label=None), folder / name
        )
        write_sheet(rows, folder / "keys" / name)


def keep_labels(test_set: TestSet, model: str, listed: pd.DataFrame, folder: Path) -> None:
    """Note the labels that a worklist was made from, unless an earlier one has swayed them."""
    path, parts = folder / LABELS / _file_name(test_set.name, ".parquet"), []
    earlier = load_table(path) if path.exists() else conform([], KEPT)
    for cases in (cases for cases in test_set.labelled if model in cases.scores):
        own, before = _labels_of(test_set, cases), earlier[earlier["finding"] == cases.finding]
        if mended_films(test_set, cases, model, earlier).any() or len(
            blanked_labels(test_set, cases, earlier)
        ):
            own = before
        asked = pd.concat([before[before["is_listed"]], conform(listed, TRUTH)])
        is_listed = is_among(
            own["image_id"], asked.loc[asked["finding"] == cases.finding, "image_id"]
        )
        parts.append(own.assign(is_listed=is_listed))
    others = earlier[~earlier["finding"].isin([part["finding"].iloc[0] for part in parts])]
    save_table(conform(pd.concat([others, *parts]), KEPT), path)


def labels_kept_in(folder: Path, cohorts: Iterable[str]) -> dict[str, pd.DataFrame]:
    paths = {cohort: folder / LABELS / _file_name(cohort, ".parquet") for cohort in cohorts}
    return {cohort: load_table(path) for cohort, path in paths.items() if path.exists()}


def mended_films(test_set: TestSet, cases: Cases, model: str, earlier: pd.DataFrame) -> BoolArray:
    """Mark the films whose label has changed, if nearly all were listed, or all are disputed.

    A second reading of every film changes other labels too, and one of a new sample has a design.
    """
    now, unchanged = _labels_of(test_set, cases), np.zeros(len(cases.labelled.rows), dtype=bool)
    then = now[KEY].merge(earlier, how="left")
    changed = (then["label"] != now["label"]).fillna(False).to_numpy(bool)
    labels = cases.labelled.labels ^ changed
    is_new_sample = test_set.has_design and not then["has_design"].any()
    if is_new_sample or not changed.any() or labels.all() or not labels.any():
        return unchanged
    # Where a finding is rare, a model seldom gives even odds against a negative label.
    against = disagreement(labels, cases.scores[model])
    is_disputed = against > np.minimum(0.5, np.quantile(against, 1 - MOST_DISPUTED))
    is_listed = then["is_listed"].eq(True).to_numpy()[changed]
    was_chosen = is_listed.mean() >= NEARLY_ALL or (is_listed | is_disputed[changed]).mean() >= ALL
    return changed if was_chosen else unchanged


def blanked_labels(test_set: TestSet, cases: Cases, earlier: pd.DataFrame) -> BoolArray:
    """Give the earlier labels of the films that now have none, if nearly all were listed."""
    unlabelled = test_set.images["image_id"].drop(test_set.images.index[cases.labelled.rows])
    gone = earlier[
        (earlier["finding"] == cases.finding) & is_among(earlier["image_id"], unlabelled)
    ]
    return (
        gone["label"].to_numpy(bool)
        if gone["is_listed"].mean() >= NEARLY_ALL
        else np.zeros(0, bool)
    )


def _labels_of(test_set: TestSet, cases: Cases) -> pd.DataFrame:
    films = test_set.images[["image_id"]].iloc[cases.labelled.rows]
    labelled = films.assign(finding=cases.finding, label=cases.labelled.labels)
    return conform(labelled, TRUTH).assign(has_design=test_set.has_design)


def _file_name(cohort: str, suffix: str) -> str:
    return re.sub(r"[^\w .-]", "_", cohort) + suffix


def _has_been_read(sheet: Path) -> bool:
    """A reader may also have answered in a new column, or renamed ours."""
    if not sheet.exists():
        return False
    try:
        cells = read_sheet(sheet, required=["label"]).cells
    except InputError:
        return True
    return bool((cells.drop(columns=[*NAMING, "finding"], errors="ignore") != "").any(axis=None))
