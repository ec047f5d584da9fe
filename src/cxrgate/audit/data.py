"""How well each finding is predicted by what should not predict it. It needs no model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import StandardScaler

from cxrgate.audit.figures import DATA_FIGURES, FROM_COLUMN, PARTS
from cxrgate.audit.transplants import Dissection, capped, pooled
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Sample, TestSet
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.errors import InputError
from cxrgate.metrics.figures import Row, cells_of
from cxrgate.metrics.shortcuts import require_enough
from cxrgate.metrics.subgroups import USUAL_VARIABLES, groups_in
from cxrgate.metrics.weighted import auc_of
from cxrgate.runtime.progress import with_progress
from cxrgate.stats.estimates import Estimate, FloatArray, NotEstimableError

MOST_POSITIVES, MOST_NEGATIVES = 300, 700
LARGEST_SIZE, MAP_CELLS = 128, 24
FOLDS = 5


@dataclass(frozen=True)
class DataAudit:
    figures: pd.DataFrame
    maps: dict[str, FloatArray]
    """For each finding, two maps: the AUC of each cell's brightness, and of its thin things."""


def audit_data(
    films: ImageDataset, findings: Sequence[str], confounders: Sequence[str]
) -> DataAudit:
    """Cross-validate a ridge regression, by patient, on each column and each part of the film."""
    columns = dict(_columns(films.cohort.images, confounders))
    everyone = TestSet.join(films.cohort, {}, findings)
    findings = everyone.findings
    films = capped(films, findings, MOST_POSITIVES, MOST_NEGATIVES)
    chosen, (parts, cells) = TestSet.join(films.cohort, {}, findings), _sketches(films)

    rows: list[Row] = []
    maps = {}
    for finding in findings:
        whole, sample = everyone[finding].labelled, chosen[finding].labelled
        for column, members in columns.items():
            known = whole.where(members[whole.rows].any(axis=1))
            rows.append(_row(finding, FROM_COLUMN, known, members) | {"variable": column})
        rows += [_row(finding, f"auc_from_{part}", sample, parts[part]) for part in PARTS]
        if 0 < (positives := sample.labels.sum()) < len(sample.rows):
            ranks = rankdata(cells[sample.rows], axis=0)[sample.labels].mean(axis=0)
            maps[finding] = (ranks - (positives + 1) / 2) / (len(sample.rows) - positives)
    return DataAudit(conform(rows, DATA_FIGURES), maps)


def _columns(images: pd.DataFrame, named: Sequence[str]) -> Iterator[tuple[str, FloatArray]]:
    """Yield each column that varies, with a 1 for each film's group."""
    for column in dict.fromkeys([*named, *USUAL_VARIABLES, "cohort"]):
        try:
            groups = groups_in(images, column)
        except InputError:
            if column in named:
                raise
            continue
        if groups.nunique() > 1:
            yield column, pd.get_dummies(groups).to_numpy(np.float64)


def _sketches(films: ImageDataset) -> tuple[dict[str, FloatArray], FloatArray]:
    """Describe each part of each film in a few numbers, and give each film's coarse maps.

    Boxes are not used: sparing the lesions would mark the films that have them.
    """
    size = min(films.size, LARGEST_SIZE)
    parts: dict[str, list[FloatArray]] = {part: [] for part in PARTS}
    cells = []
    for row in with_progress(range(len(films)), "Auditing films", total=len(films)):
        pixels = pooled(films.pixels([row])[0] / np.float32(255), size)
        film = Dissection(pixels, np.zeros((size, size), dtype=bool))
        cells.append([pooled(view, MAP_CELLS) for view in film.views])
        for part, sketches in parts.items():
            sketches.append(film.sketch(part).ravel().astype(np.float64))
    return {part: np.array(sketches) for part, sketches in parts.items()}, np.array(cells)


def _row(finding: str, metric: str, sample: Sample, features: FloatArray) -> Row:
    cells = cells_of(partial(_cross_validated_auc, sample, features[sample.rows]), "estimate")
    return {"finding": finding, "metric": metric, **sample.counts(), **cells}


def _cross_validated_auc(sample: Sample, features: FloatArray) -> Estimate:
    require_enough(sample)
    # The folds are dealt out patient by patient, which is too slow for a large cohort's patients.
    lots = sample.patients % 200
    scores = np.zeros(len(features))
    for seen, unseen in StratifiedGroupKFold(FOLDS).split(features, sample.labels, lots):
        if len(np.unique(sample.labels[seen])) < 2:
            raise NotEstimableError("too few patients to cross-validate")
        scaler = StandardScaler().fit(features[seen])
        fitted = Ridge(len(seen) / 10).fit(scaler.transform(features[seen]), sample.labels[seen])
        # Without the intercept, which is lowest in just the fold that has most positives.
        scores[unseen] = scaler.transform(features[unseen]) @ fitted.coef_
    return auc_of(sample, scores)
