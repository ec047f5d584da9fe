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
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError
from cxrgate.stats.estimates import BoolArray, FloatArray, wins_over

log = logging.getLogger(__name__)

OF_EACH_KIND = 50
NAMING = ["image_id", "patient_id", "path"]
DISPUTED, BY_LOT = "disputed", "by lot"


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
        if sample.labels.all() or not sample.labels.any():
            continue
        count = min(OF_EACH_KIND, len(scores) // 4)
        order = np.argsort(-disagreement(sample.labels, scores), kind="stable")
        chosen = np.append(order[:count], random.choice(order[count:], count, replace=False))
        films = test_set.images.iloc[sample.rows[chosen]].filter(NAMING)
        parts.append(
            films.assign(
                finding=cases.finding,
                label=sample.labels[chosen].astype(int),
                score=scores[chosen],
                chosen=[DISPUTED] * count + [BY_LOT] * count,
            )
        )
    return pd.concat(parts).sample(frac=1, random_state=0)


def write_worklist(rows: pd.DataFrame, folder: Path, cohort: str) -> None:
    """The reader gets a sheet with no label and no score. Those are in its key."""
    name = re.sub(r"[^\w .-]", "_", cohort) + ".csv"
    if _has_been_read(folder / name):
        log.warning(f"{folder / name} has answers, so it is kept. Move it to get a new worklist.")
    elif not rows.empty:
        write_sheet(rows.drop(columns=["score", "chosen"]).assign(label=None), folder / name)
        write_sheet(rows, folder / "keys" / name)


def _has_been_read(sheet: Path) -> bool:
    """A reader may also have answered in a new column, or renamed ours."""
    if not sheet.exists():
        return False
    try:
        cells = read_sheet(sheet, required=["label"]).cells
    except InputError:
        return True
    return bool((cells.drop(columns=[*NAMING, "finding"], errors="ignore") != "").any(axis=None))
