"""How far a model's scores follow a column of the images table. It needs scores only."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from cxrgate.audit.shares import MOST_SHARE, confounded_share, require_enough
from cxrgate.evaluation.cases import JoinedTables, Sample
from cxrgate.evaluation.evidence import Row, cells_of
from cxrgate.evaluation.subgroups import MIN_PATIENTS_TO_NAME, groups_in
from cxrgate.io.tables import Cohort, Predictions
from cxrgate.stats.estimates import BoolArray, Estimate, FloatArray, IntArray, NotEstimableError
from cxrgate.stats.roc import bounded_auc, bounded_difference

SHARE, LOSS = "confounder_share", "confounder_auc_loss"
MOST_LOSS = 0.15


@dataclass(frozen=True)
class Confounder:
    """One finding's scores, on the films for which a column has a value."""

    column: str
    sample: Sample
    scores: FloatArray
    groups: IntArray
    names: list[str]

    @classmethod
    def of(cls, column: str, groups: "pd.Series[str]", sample: Sample, scores: FloatArray) -> Self:
        codes, names = groups.iloc[sample.rows].factorize()
        known = codes >= 0
        return cls(column, sample.where(known), scores[known], codes[known], list(names))

    def share(self) -> Estimate:
        return confounded_share(self.sample, self.scores, self.groups)

    def auc_lost(self) -> Estimate:
        """Subtract the AUC on the films where the column points the wrong way from the whole."""
        whole = bounded_auc(self.sample.labels, self.scores, self.sample.patients)
        # Taking the two for independent only widens the interval.
        return bounded_difference(whole, self.crossed_auc(agreeing=False))

    def crossed_auc(self, *, agreeing: bool) -> Estimate:
        kept = (self._suggests_disease[self.groups] == self.sample.labels) == agreeing
        require_enough(sample := self.sample.where(kept))
        return bounded_auc(sample.labels, self.scores[kept], sample.patients)

    def blocking(self) -> list[str]:
        """Name the figures that show reliance. A loss alone shows only that the scores follow."""
        shown = []
        with suppress(NotEstimableError):
            if (least := self.share().low) > MOST_SHARE:
                shown.append(SHARE)
            if least > 0 and self.auc_lost().low > MOST_LOSS:
                shown.append(LOSS)
        return shown

    def rows(self) -> Iterator[Row]:
        measures: dict[str, Callable[[], Estimate]] = {
            SHARE: self.share,
            LOSS: self.auc_lost,
            "auc_against_confounder": partial(self.crossed_auc, agreeing=False),
            "auc_with_confounder": partial(self.crossed_auc, agreeing=True),
        }
        blocking = self.blocking()
        for metric, measure in measures.items():
            row = {"metric": metric, "variable": self.column, **self.sample.counts()}
            verdict = (
                {"blocks": True, "shortcut": f"the column {self.column}"}
                if metric in blocking
                else {}
            )
            yield row | cells_of(measure, "estimate") | verdict

    @property
    def words(self) -> str:
        """Name the group that goes most with the disease, unless that singles someone out."""
        ill, well = self._shares_of_classes
        group = int((ill - well).argmax())
        if len(np.unique(self.sample.patients[self.groups == group])) < MIN_PATIENTS_TO_NAME:
            return self.column
        return (
            f"{self.column} ({self.names[group]} on {ill[group]:.0%} of positive films "
            f"and {well[group]:.0%} of negative ones)"
        )

    @property
    def _suggests_disease(self) -> BoolArray:
        ill, well = self._shares_of_classes
        return ill > well

    @property
    def _shares_of_classes(self) -> tuple[FloatArray, FloatArray]:
        def shares(members: BoolArray) -> FloatArray:
            counts = np.bincount(self.groups[members], minlength=len(self.names))
            return counts.astype(np.float64) / max(int(members.sum()), 1)

        return shares(self.sample.labels), shares(~self.sample.labels)


def confounder_rows(
    cohort: Cohort, predictions: Predictions, findings: Sequence[str], columns: Sequence[str]
) -> Iterator[Row]:
    joined = JoinedTables(cohort, {"model": Predictions(predictions.scores)})
    for column in columns:
        groups = groups_in(cohort.images, column)
        for cases in map(joined.cases, findings) if groups.nunique() > 1 else ():
            confounder = Confounder.of(column, groups, cases.labelled, cases.scores["model"])
            yield from ({"finding": cases.finding} | row for row in confounder.rows())
