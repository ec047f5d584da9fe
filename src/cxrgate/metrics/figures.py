"""Every figure that cxrgate reports or gates on, and the one way in which each is estimated.

A table, a gate and a page that name the same figure get the same interval from here. `alpha` is
the chance that each end of an interval errs.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Self, cast

import numpy as np

from cxrgate import stats
from cxrgate.data.test_set import Cases, Sample
from cxrgate.metrics.names import (
    AT_THE_THRESHOLD,
    FIXED_POINT,
    LESION_SENSITIVITY,
    POINTING,
    POINTING_GAME,
    POINTING_LEAD,
    false_marks_of,
    is_of_lesions,
    is_of_marks,
)
from cxrgate.metrics.pointing import EVERYWHERE, hits_of
from cxrgate.metrics.weighted import WeightedFigure, denominator
from cxrgate.stats.calibration import paired_brier
from cxrgate.stats.estimates import (
    NEGLIGIBLE,
    TAIL,
    BoolArray,
    Difference,
    Estimate,
    FloatArray,
    IntArray,
    no_surer_than_agreement,
    z_of,
)
from cxrgate.stats.froc import paired_sensitivity_at
from cxrgate.stats.jafroc import Figure
from cxrgate.stats.pooling import random_effects_auc
from cxrgate.stats.proportions import paired_proportions
from cxrgate.stats.roc import (
    auc_against_chance,
    bounded_auc,
    bounded_difference,
    logit_interval,
    stratified_auc,
    weighted_roc_curve,
)
from cxrgate.stats.weighted import allowing_for_unseen, unseen_share

ALPHA = TAIL
COMPARED = ("auc", "brier", "sensitivity", "specificity", POINTING_GAME)
"""Besides the figures of marks, these have a paired test."""
OF_PROBABILITIES: Mapping[str, Callable[..., Estimate]] = {
    "brier": stats.brier,
    "calibration_slope": stats.calibration_slope,
    "calibration_intercept": stats.calibration_intercept,
}


@dataclass(frozen=True)
class Figures:
    """One model's figures for one finding on one test set.

    Each method raises `stats.NotEstimableError` where the films cannot give its figure.
    """

    cases: Cases
    model: str
    threshold: float | None = None
    alpha: float = ALPHA
    _jackknives: dict[str, stats.Jackknife] = field(default_factory=dict, init=False)

    def of(self, model: str) -> Self:
        """Turn to another model on the same films."""
        return replace(self, model=model, threshold=None)

    def on(self, cases: Cases) -> Self:
        return replace(self, cases=cases)

    @property
    def scores(self) -> FloatArray:
        return self.cases.scores[self.model]

    @property
    def calls(self) -> BoolArray:
        if self.threshold is None:
            raise stats.NotEstimableError("no threshold")
        return self.scores >= self.threshold

    def has(self, metric: str) -> bool:
        """Tell whether the model has the threshold, boxes or points that a figure needs."""
        if metric in AT_THE_THRESHOLD:
            return self.threshold is not None
        if metric in POINTING:
            return {self.model, EVERYWHERE} <= self.cases.points.keys()
        return self.model in self.cases.marks or not is_of_marks(metric)

    def sample(self, metric: str) -> Sample:
        """Give the films that a figure is counted on."""
        return self.cases.localisable if is_of_lesions(metric) else self.cases.labelled

    def estimate(self, metric: str) -> Estimate:
        if metric == FIXED_POINT:
            return self.of(EVERYWHERE).estimate(POINTING_GAME)
        if metric == POINTING_LEAD:
            ours = self._weighted(POINTING_GAME)
            return ours.lead_over(replace(ours, model=EVERYWHERE))
        if (weighted := self._weighted(metric)).is_needed:
            return weighted.estimate()
        sample = self.sample(metric)
        labels, patients = sample.labels, sample.patients
        if metric == "auc":
            return bounded_auc(labels, self.scores, patients, tail=self.alpha)
        if metric == "average_precision":
            return stats.average_precision(labels, self.scores, patients=patients)
        if metric in AT_THE_THRESHOLD:
            among = denominator(metric, labels, self.calls)
            right = (self.calls == labels)[among]
            return stats.proportion(right, patients=patients[among], tail=self.alpha)
        if metric == POINTING_GAME:
            hits = hits_of(self.cases, self.model)[labels]
            return stats.proportion(hits, patients=patients[labels], tail=self.alpha)
        if metric in OF_PROBABILITIES:
            figure = OF_PROBABILITIES[metric](labels, self.scores, patients=patients)
            return figure if self.alpha == ALPHA else self._with_normal_bounds(figure)
        if (rate := false_marks_of(metric)) is not None:
            marks = self.cases.marks[self.model]
            return stats.sensitivity_at(marks, rate, patients=patients, tail=self.alpha)
        return self._free_response(metric)

    def comparison(self, metric: str, other: Self) -> Callable[[], Difference] | None:
        """Give the paired test of this model's figure minus another's, if the figure has one."""
        if metric not in COMPARED and not is_of_marks(metric):
            return None
        if (weighted := self._weighted(metric)).is_needed or metric == POINTING_GAME:
            return partial(weighted.minus, other._weighted(metric))
        sample = self.sample(metric)
        labels, patients = sample.labels, sample.patients
        if metric in ("auc", "brier"):
            test = stats.paired_delong if metric == "auc" else paired_brier
            return partial(test, labels, self.scores, other.scores, patients=patients)
        if metric in ("sensitivity", "specificity"):
            among = labels == (metric == "sensitivity")
            first, second = ((own.calls == labels)[among] for own in (self, other))
            return partial(paired_proportions, first, second, patients=patients[among])
        if (rate := false_marks_of(metric)) is not None:
            ours, theirs = (own.cases.marks[own.model] for own in (self, other))
            return partial(paired_sensitivity_at, ours, theirs, rate, patients=patients)
        return lambda: stats.paired_jackknife(self._jackknife(metric), other._jackknife(metric))

    def at_sensitivity(self, target: float) -> tuple[Estimate, Estimate]:
        """Give the sensitivity and specificity at the threshold that finds this share here.

        The specificity's interval allows for the threshold's being fitted to these films, by
        Woodruff's (1952) interval for it.
        """
        sample = self.cases.labelled
        thresholds, false_rate, true_rate = weighted_roc_curve(
            sample.labels, self.scores, sample.weights
        )
        reach = z_of(self.alpha) * math.sqrt(
            target * (1 - target) / sample.counts()["patients_pos"]
        )
        laxest, at, strictest = true_rate.searchsorted(
            np.array([target + reach, target, target - reach]) - NEGLIGIBLE
        )
        fitted = replace(self, threshold=thresholds[at])
        found, cleared = fitted.estimate("sensitivity"), fitted.estimate("specificity")
        lost = false_rate[min(laxest, len(false_rate) - 1)] - false_rate[at]
        gained = false_rate[at] - false_rate[strictest]
        low = cleared.value - math.hypot(cleared.value - cleared.low, lost)
        high = cleared.value + math.hypot(cleared.high - cleared.value, gained)
        return found, replace(cleared, low=max(0, low), high=min(1, high))

    def auc_against_chance(self) -> Estimate:
        sample = self.cases.labelled
        if sample.is_weighted:
            return self.estimate("auc")
        return auc_against_chance(sample.labels, self.scores, sample.patients, tail=self.alpha)

    def auc_within(self, strata: IntArray) -> Estimate:
        """Compare each positive film only with the negatives of its own stratum."""
        sample = self.cases.labelled
        return stratified_auc(
            sample.labels, self.scores, strata, sample.patients, sample.weights, tail=self.alpha
        )

    def auc_drop(self, home: Cases, *, if_endless: bool = False) -> Estimate:
        """Subtract the AUC here from that at `home`. `if_endless`, the former is taken as exact."""
        away = self.estimate("auc")
        away = Estimate.symmetric(away.value, 0) if if_endless else away
        return bounded_difference(self.on(home).estimate("auc"), away)

    def auc_gain(self, rival: str) -> Estimate:
        """Subtract a rival's AUC, with the lower of DeLong's paired bound and Newcombe's."""
        if (weighted := self._weighted("auc")).is_needed:
            return weighted.lead_over(replace(weighted, model=rival))
        labels, patients = self.cases.labelled.labels, self.cases.labelled.patients
        both = self.scores, self.cases.scores[rival]
        paired = self._with_normal_bounds(stats.paired_delong(labels, *both, patients=patients))
        aucs = [stats.delong(labels, scores, patients=patients) for scores in both]
        if not all(figure.se >= NEGLIGIBLE for figure in (paired, *aucs)):
            return paired
        # `pairs` bounds only an AUC with no variance, and both of these have some.
        ours, theirs = (logit_interval(auc.value, auc.se, pairs=1, tail=self.alpha) for auc in aucs)
        correlation = (ours.se**2 + theirs.se**2 - paired.se**2) / (2 * ours.se * theirs.se)
        skewed = bounded_difference(ours, theirs, correlation=correlation)
        return min(paired, skewed, key=lambda interval: interval.low)

    def lesion_lead(self, rival: str) -> Estimate:
        """Subtract a rival's lesion sensitivity, such as the fixed box's."""
        if (weighted := self._weighted(LESION_SENSITIVITY)).is_needed:
            return weighted.lead_over(replace(weighted, model=rival))
        ours, theirs = self.cases.marks[self.model], self.cases.marks[rival]
        sample = self.cases.localisable
        lead = paired_sensitivity_at(ours, theirs, 1, patients=sample.patients)
        ill = sample.counts()["patients_pos"]
        return no_surer_than_agreement(ill, self._with_normal_bounds(lead), tail=self.alpha)

    def pooled_auc(self, hospitals: Sequence[Cases]) -> Estimate:
        """Combine the model's AUCs at several hospitals by a random-effects meta-analysis."""
        counts = (cases.labelled.counts() for cases in hospitals)
        pairs = [min(own["patients_pos"], own["patients_neg"]) for own in counts]
        aucs = [Figures(cases, self.model).estimate("auc") for cases in hospitals]
        pooled = random_effects_auc(aucs, pairs, tail=self.alpha)
        unseen = (unseen_share(own.labelled.labels, own.labelled.weights) for own in hospitals)
        if share := fmean(unseen):
            return allowing_for_unseen(pooled, share, least=0.5, most=pooled.value)
        return pooled

    def _weighted(self, metric: str) -> WeightedFigure:
        return WeightedFigure(metric, self.cases, self.model, self.threshold, self.alpha)

    def _free_response(self, metric: str) -> Estimate:
        """Give the jackknife's interval, within 0 and 1, and never surer than the patients allow.

        A faultless model has no variance, and nor has one that marks nothing. One error gives a
        tiny variance, and would earn a better bound than either. So each end allows for the share
        of patients that may all have escaped the sample (Clopper and Pearson).
        """
        jackknife, counts = self._jackknife(metric), self.cases.localisable.counts()
        value, degrees = jackknife.value, len(jackknife.left_out) - 1
        figure = Estimate.symmetric(value, jackknife.se, df=degrees, tail=self.alpha)
        # The figures that end in 1 take their false marks from every film.
        references = degrees + 1 if metric.endswith("1") else counts["patients_neg"]
        seen = self.alpha ** (1 / min(counts["patients_pos"], references))
        low = np.clip(figure.low, 0, value * seen)
        high = np.clip(figure.high, 1 - (1 - value) * seen, 1)
        return replace(figure, low=float(low), high=float(high))

    def _jackknife(self, metric: str) -> stats.Jackknife:
        if metric not in self._jackknives:
            marks, patients = self.cases.marks[self.model], self.cases.localisable.patients
            self._jackknives[metric] = stats.afroc(marks, cast(Figure, metric), patients=patients)
        return self._jackknives[metric]

    def _with_normal_bounds(self, figure: Estimate) -> Estimate:
        return Estimate.symmetric(figure.value, figure.se, tail=self.alpha)


type Row = dict[str, object]


def cells_of(estimator: Callable[[], Estimate], value_column: str = "estimate") -> Row:
    """Lay out a figure for a table. One that cannot be estimated is empty, with its reason."""
    try:
        figure = estimator()
    except stats.NotEstimableError as error:
        return {"reason": str(error)}
    cells: Row = {
        value_column: figure.value,
        "se": figure.se,
        "ci_low": figure.low,
        "ci_high": figure.high,
    }
    if isinstance(figure, Difference):
        cells["p_value"] = figure.p_value
        if math.isnan(figure.p_value):
            cells["reason"] = "the difference has no variance to test against"
    if math.isnan(figure.se):
        cells["reason"] = "too few patients for an interval"
    return cells
