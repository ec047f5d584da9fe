"""How much of a model's class gap rests on a transplant, or on a column of the images table.

The class gap is the mean log-odds of the positive films less that of the negative ones.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from cxrgate.data.cohort import Cohort
from cxrgate.data.predictions import Predictions
from cxrgate.data.test_set import Sample, TestSet
from cxrgate.metrics.figures import Row, cells_of
from cxrgate.metrics.subgroups import MIN_PATIENTS_TO_NAME, groups_in
from cxrgate.metrics.weighted import auc_of
from cxrgate.stats.estimates import (
    NEGLIGIBLE,
    TAIL,
    BoolArray,
    Estimate,
    FloatArray,
    IntArray,
    NotEstimableError,
)
from cxrgate.stats.roc import bounded_difference

# docs/results.md says how these two limits were fixed.
MOST_SHARE = 0.2
MOST_SHIFT = 0.3
# Of each class. With fewer, the intervals cannot be trusted.
FEWEST_PATIENTS = 10


class InseparableError(NotEstimableError):
    """A supposed cause goes with the label on every film."""

    def __init__(self) -> None:
        super().__init__("it goes with the label on every film, so the two cannot be parted")


@dataclass(frozen=True)
class Effect:
    """How far a donor's label moves a film's score, in two units."""

    share: Estimate
    """Of the class gap."""
    shift: Estimate
    """In standard deviations of scores within a class, since a weak model's gap is small."""

    @property
    def blocks(self) -> bool:
        return self.share.low > MOST_SHARE and self.shift.low > MOST_SHIFT

    @property
    def is_settled(self) -> bool:
        """Whether it is plainly above the limits, or below one, so that no more donors are needed.

        Each round is a chance to block by luck, so stopping early takes a standard error more.
        """
        limits = (self.share, MOST_SHARE), (self.shift, MOST_SHIFT)
        is_plain = all(figure.low - figure.se > limit for figure, limit in limits)
        return is_plain or any(figure.high < limit for figure, limit in limits)


def require_enough(sample: Sample) -> None:
    if _degrees(sample) + 1 < FEWEST_PATIENTS:
        raise NotEstimableError(f"fewer than {FEWEST_PATIENTS} positive or negative patients")


def log_odds(scores: FloatArray) -> FloatArray:
    """Take scores within [0, 1] for probabilities, and any others for log-odds already."""
    inside = scores[(scores > 0) & (scores < 1)]
    if scores.min() < 0 or scores.max() > 1 or not len(inside):
        return scores
    # A detector gives exactly 0 where it has no box.
    ends = min(inside.min(), 0.01), max(inside.max(), 0.99)
    return np.asarray(special.logit(scores.clip(*ends)))


def donated_effects(
    sample: Sample, before: FloatArray, after: FloatArray, recipients: IntArray, donors: IntArray
) -> list[Effect]:
    """Measure what a donor's label does to a film's new score. With no reliance it does nothing.

    `after` and `recipients` have a value for each transplant, and `donors` a row of them for each
    part that had a donor of its own. Both give places in `sample`, whose scores are `before`.
    """
    # Transplants are experiments on the films themselves, whatever those stand for.
    sample = replace(sample, weights=np.ones(len(before)))
    before, after = np.split(log_odds(np.concatenate([before, after])), [len(before)])
    gap = _class_gap(sample, before)
    spread = max(float(np.std(before - gap.value * sample.labels)), NEGLIGIBLE)
    # The film's own score and label only take out noise, since donors are drawn at random.
    own = [np.ones(len(after)), before[recipients], sample.labels[recipients]]
    labels, effects = sample.labels[donors], []
    for part, patients in enumerate(sample.patients[donors]):
        require_enough(Sample(donors[part], labels[part], patients, sample.weights[donors[part]]))
        slope = _slope(after, labels[part], [*own, *np.delete(labels, part, axis=0)], patients)
        se = float(np.linalg.norm(slope.errors))
        shift = Estimate.symmetric(slope.value / spread, se / spread, df=_degrees(sample))
        effects.append(Effect(_ratio(slope, gap, sample), shift))
    return effects


def confounded_share(sample: Sample, scores: FloatArray, groups: IntArray) -> Estimate:
    """Give the share of the class gap that vanishes when films are compared within groups."""
    scores = log_odds(scores)
    gap = _class_gap(sample, scores)
    members = [groups == group for group in np.unique(groups)]
    within = _slope(scores, sample.labels, members, sample.patients, sample.weights)
    return _ratio(_Slope(gap.value - within.value, gap.errors - within.errors), gap, sample)


@dataclass(frozen=True)
class _Slope:
    value: float
    errors: FloatArray
    """Each patient's part in its error."""


def _degrees(sample: Sample) -> int:
    counts = sample.counts()
    return min(counts["patients_pos"], counts["patients_neg"]) - 1


def _class_gap(sample: Sample, scores: FloatArray) -> _Slope:
    require_enough(sample)
    return _slope(scores, sample.labels, [np.ones(len(scores))], sample.patients, sample.weights)


def _slope(
    response: FloatArray,
    cause: np.ndarray,
    others: list[np.ndarray],
    patients: IntArray,
    weights: FloatArray | None = None,
) -> _Slope:
    """Fit by least squares, with residuals as if each row were left out (HC3)."""
    root = np.ones(len(response)) if weights is None else np.sqrt(weights / weights.mean())
    basis, sizes, _ = np.linalg.svd(np.column_stack(others) * root[:, None], full_matrices=False)
    basis = basis[:, sizes > 1e-9 * sizes[0]]
    free, left = (own - basis @ (basis.T @ own) for own in (cause * root, response * root))
    if (spread := free @ free) < 1e-6:
        raise InseparableError
    value = free @ left / spread
    leverage = np.square(basis).sum(axis=1) + np.square(free) / spread
    errors = free * (left - value * free) / (1 - leverage).clip(min=1e-3) / spread
    return _Slope(float(value), np.bincount(patients, errors))


def _ratio(part: _Slope, gap: _Slope, sample: Sample) -> Estimate:
    """Bound a ratio by Fieller's (1954) method, which holds for an uncertain denominator too."""
    t = special.stdtrit(_degrees(sample), 1 - TAIL)
    top, bottom = np.pad(part.errors, (0, len(gap.errors) - len(part.errors))), gap.errors
    square = gap.value**2 - t**2 * bottom @ bottom
    if gap.value < NEGLIGIBLE or square <= 0:
        raise NotEstimableError("its scores are not shown to be higher on positive films")
    centre = (part.value * gap.value - t**2 * top @ bottom) / square
    margin = math.sqrt(max(centre**2 - (part.value**2 - t**2 * top @ top) / square, 0))
    share = part.value / gap.value
    se = np.linalg.norm(top - share * bottom) / gap.value
    return Estimate(share, float(se), float(centre - margin), float(centre + margin))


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
        whole = auc_of(self.sample, self.scores)
        # Taking the two for independent only widens the interval.
        return bounded_difference(whole, self.crossed_auc(agreeing=False))

    def crossed_auc(self, *, agreeing: bool) -> Estimate:
        kept = (self._suggests_disease[self.groups] == self.sample.labels) == agreeing
        require_enough(sample := self.sample.where(kept))
        return auc_of(sample, self.scores[kept])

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

    def most_telling_group(self) -> tuple[str, float, float] | None:
        """Give the group that goes most with disease, and its shares of positives and negatives.

        There is none to give if naming it could single out a patient.
        """
        ill, well = self._shares_of_classes
        group = int((ill - well).argmax())
        if len(np.unique(self.sample.patients[self.groups == group])) < MIN_PATIENTS_TO_NAME:
            return None
        return self.names[group], float(ill[group]), float(well[group])

    @property
    def _suggests_disease(self) -> BoolArray:
        ill, well = self._shares_of_classes
        return ill > well

    @property
    def _shares_of_classes(self) -> tuple[FloatArray, FloatArray]:
        def shares(members: BoolArray) -> FloatArray:
            weights = np.bincount(self.groups, self.sample.weights * members, len(self.names))
            return weights / (weights.sum() or 1)

        return shares(self.sample.labels), shares(~self.sample.labels)


def confounder_rows(
    cohort: Cohort, predictions: Predictions, findings: Sequence[str], columns: Sequence[str]
) -> Iterator[Row]:
    scores = Predictions(predictions.scores, failed=predictions.failed)
    test_set = TestSet.join(cohort, {"model": scores}, findings)
    for column in columns:
        groups = groups_in(cohort.images, column)
        for cases in test_set.cases.values() if groups.nunique() > 1 else ():
            confounder = Confounder.of(column, groups, cases.labelled, cases.scores["model"])
            yield from ({"finding": cases.finding} | row for row in confounder.rows())
