"""The AUC against healthy negatives, and against negatives that have some other finding.

A model looks better at a hospital whose negatives are healthy, with no change in the model.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from cxrgate.data.findings import DEFAULT_FINDINGS, with_parts
from cxrgate.data.sheets import LABELS
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Cases, TestSet
from cxrgate.metrics.figures import Figures, cells_of
from cxrgate.stats.estimates import FloatArray

# Columns that a wide table of labels may have besides the findings that were asked for.
ABNORMAL = (
    *DEFAULT_FINDINGS,
    *("atelectasis", "consolidation", "edema", "emphysema", "fibrosis", "hernia", "infiltration"),
    *("lung_lesion", "lung_opacity", "pleural_effusion", "pleural_thickening"),
    *("any_finding", "abnormal"),
)
NORMAL = ("no_finding", "normal")
FEWEST_NEGATIVES = 10
CASE_MIX = (
    dict.fromkeys(["model", "finding", "negatives"], "str")
    | dict.fromkeys(["auc", "ci_low", "ci_high"], "float64")
    | dict.fromkeys(["n_pos", "n_neg"], "int64")
)


@dataclass(frozen=True)
class CaseMix:
    """One finding's positive films, beside each kind of negative."""

    healthy: Cases
    """With the negatives that have no labelled finding."""
    other: Cases

    @classmethod
    def of(cls, test_set: TestSet, finding: str) -> Self | None:
        """Give None if the labels say nothing of other findings."""
        if not (others := list(_other_labels(test_set, finding))):
            return None
        cases, labels = test_set[finding], np.array(others)
        is_positive = np.zeros(len(test_set.images), dtype=bool)
        is_positive[cases.labelled.rows] = cases.labelled.labels
        has_other = (labels == 1).any(axis=0)
        is_healthy = ~has_other & (labels == 0).any(axis=0)
        return cls(cases.filter(is_positive | is_healthy), cases.filter(is_positive | has_other))

    @property
    def share_with_other(self) -> float:
        """The share of the negatives that have another finding."""
        healthy, other = (
            own.labelled.weights[~own.labelled.labels].sum() for own in (self.healthy, self.other)
        )
        return float(other / (healthy + other)) if other else 0

    @property
    def has_both(self) -> bool:
        counts = (own.labelled.counts() for own in (self.healthy, self.other))
        return all(own["n_pos"] and own["patients_neg"] >= FEWEST_NEGATIVES for own in counts)

    def auc_at(self, share_with_other: float, model: str) -> float:
        """Give the AUC that the model would have, were that the share of such negatives."""
        healthy, other = (Figures(own, model).estimate("auc") for own in (self.healthy, self.other))
        return healthy.value + share_with_other * (other.value - healthy.value)


def case_mix_table(test_set: TestSet) -> pd.DataFrame:
    """Give each model's AUC against each kind of negative, for the findings that have both."""
    rows = [
        {"model": model, "finding": cases.finding, "negatives": kind, **own.labelled.counts()}
        | cells_of(partial(Figures(own, model).estimate, "auc"), "auc")
        for cases in test_set.labelled
        if (mix := CaseMix.of(test_set, cases.finding)) and mix.has_both
        for model in cases.scores
        for kind, own in (("healthy", mix.healthy), ("other findings", mix.other))
    ]
    return conform(rows, CASE_MIX)


def _other_labels(test_set: TestSet, finding: str) -> Iterator[FloatArray]:
    """Give 1, 0 or NaN for each film, once for each other finding that has labels."""
    images, own = test_set.images, with_parts([finding])
    for cases in test_set.labelled:
        if own.isdisjoint(with_parts([cases.finding])):
            labels = np.full(len(images), np.nan)
            labels[cases.labelled.rows] = cases.labelled.labels
            yield labels
    for column in images.columns.intersection([*ABNORMAL, *NORMAL]).difference(list(own)):
        words = images[column].astype("str").str.lower().map(LABELS)
        labels = words.to_numpy(np.float64, na_value=np.nan)
        yield 1 - labels if column in NORMAL else labels
