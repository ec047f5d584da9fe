"""What `Figures` gives when films have unequal weights, or a prevalence is stated.

Each figure is linearised, so that any two can be subtracted film by film. docs/sampling.md gives
the method in words.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cxrgate.data.test_set import Cases, Sample
from cxrgate.metrics.names import (
    FREE_RESPONSE,
    OF_THE_MIX,
    POINTING_GAME,
    false_marks_of,
    is_of_lesions,
)
from cxrgate.metrics.pointing import linearised_hits
from cxrgate.stats import weighted
from cxrgate.stats.calibration import linearised_brier, linearised_intercept, linearised_slope
from cxrgate.stats.estimates import (
    TAIL,
    BoolArray,
    Difference,
    Estimate,
    FloatArray,
    Linearised,
    NotEstimableError,
    clustered_se,
    no_surer_than_agreement,
)
from cxrgate.stats.froc import linearised_sensitivity_at
from cxrgate.stats.precision import linearised_average_precision
from cxrgate.stats.roc import bounded_auc, linearised_auc, require_both_classes

UNWEIGHTABLE = "it has no form for a weighted sample"
OF_SCORES = {
    "auc": linearised_auc,
    "average_precision": linearised_average_precision,
    "brier": linearised_brier,
    "calibration_slope": linearised_slope,
    "calibration_intercept": linearised_intercept,
}


def auc_of(sample: Sample, scores: FloatArray, *, alpha: float = TAIL) -> Estimate:
    """Bound an AUC, whether or not the films have weights."""
    if sample.is_weighted:
        return weighted.weighted_auc(
            sample.labels, scores, sample.weights, sample.patients, tail=alpha
        )
    return bounded_auc(sample.labels, scores, sample.patients, tail=alpha)


def denominator(metric: str, labels: BoolArray, calls: BoolArray) -> BoolArray:
    """Mark the films that a figure at the threshold is a share of."""
    if metric in ("ppv", "npv"):
        require_both_classes(labels)
    among, lack = {
        "sensitivity": (labels, "no positive films"),
        "specificity": (~labels, "no negative films"),
        "ppv": (calls, "no film is called positive"),
        "npv": (~calls, "no film is called negative"),
    }[metric]
    if not among.any():
        raise NotEstimableError(lack)
    return among


@dataclass(frozen=True)
class WeightedFigure:
    """One figure of one model."""

    metric: str
    cases: Cases
    model: str
    threshold: float | None
    alpha: float

    @property
    def sample(self) -> Sample:
        return self.cases.localisable if is_of_lesions(self.metric) else self.cases.labelled

    @property
    def prevalence(self) -> float | None:
        return self.cases.prevalence if self.metric in OF_THE_MIX else None

    @property
    def is_needed(self) -> bool:
        """Whether the figure differs from its plain form."""
        return self.sample.is_weighted or self.prevalence is not None

    def estimate(self) -> Estimate:
        sample, metric = self.sample, self.metric
        labels, weights, patients = sample.labels, sample.weights, sample.patients
        if metric == "auc":
            return auc_of(sample, self._scores, alpha=self.alpha)
        figure = self._linearised()
        value, se = figure.value, clustered_se(figure.influence, patients)
        if metric in ("ppv", "npv") and self.prevalence is not None:
            return self._by_bayes(Estimate(value, se, math.nan, math.nan), self.prevalence)
        if metric == "average_precision":
            interval = weighted.ranking_interval(figure, labels, weights, patients, tail=self.alpha)
        elif metric in OF_SCORES:
            interval = Estimate.symmetric(value, se, tail=self.alpha)
        else:
            interval = weighted.share_interval(
                figure, self._counted, weights, patients, tail=self.alpha
            )
        interval = self._allowing_for_unseen(interval, *self._reach_of_unseen(value))
        if metric.startswith("calibration"):
            return interval
        return interval.clipped()

    def minus(self, other: Self) -> Difference:
        """Test the difference from another model's figure on the same films."""
        gap = self._linearised() - other._linearised()
        return Difference.tested(gap.value, clustered_se(gap.influence, self.sample.patients))

    def lead_over(self, other: Self) -> Estimate:
        """Bound that difference for a gate, for a figure that is a mean over the positives.

        Unseen positives may show no lead at all, or one that is two standard deviations worse than
        those that were read.
        """
        sample, gap = self.sample, self._linearised() - other._linearised()
        share = sample.weights[sample.labels] / sample.weights[sample.labels].sum()
        spread = 2 * math.sqrt((gap.influence[sample.labels] ** 2 / share).sum())
        se = clustered_se(gap.influence, sample.patients)
        people = weighted.effective_patients(share, sample.patients[sample.labels])
        lead = Estimate.symmetric(gap.value, se, df=max(1, people - 1), tail=self.alpha)
        lead = no_surer_than_agreement(people, lead, tail=self.alpha)
        return self._allowing_for_unseen(lead, min(0, gap.value - spread), gap.value + spread)

    @property
    def _scores(self) -> FloatArray:
        return self.cases.scores[self.model]

    @property
    def _calls(self) -> BoolArray:
        if self.threshold is None:
            raise NotEstimableError("no threshold")
        return self._scores >= self.threshold

    @property
    def _counted(self) -> BoolArray:
        if is_of_lesions(self.metric):
            return self.sample.labels
        return denominator(self.metric, self.sample.labels, self._calls)

    def _linearised(self) -> Linearised:
        sample, metric = self.sample, self.metric
        labels, weights = sample.labels, sample.weights
        if metric in FREE_RESPONSE:
            raise NotEstimableError(UNWEIGHTABLE)
        if metric == POINTING_GAME:
            return linearised_hits(self.cases, self.model)
        if (rate := false_marks_of(metric)) is not None:
            marks = self.cases.marks[self.model]
            return linearised_sensitivity_at(marks, rate, sample.patients, weights)
        if self.prevalence is not None:
            weights = weighted.at_prevalence(labels, weights, self.prevalence)
        if metric in OF_SCORES:
            figure = OF_SCORES[metric](labels, self._scores, weights)
        else:
            figure = Linearised.mean(self._calls == labels, weights * self._counted)
        if self.prevalence is None:
            return figure
        return weighted.with_classes_fixed(figure, labels, weights)

    def _by_bayes(self, figure: Estimate, prevalence: float) -> Estimate:
        """Bound a predictive value by the bounds of sensitivity and specificity together."""
        found, cleared = (
            replace(self, metric=own).estimate() for own in ("sensitivity", "specificity")
        )
        if self.metric == "npv":
            found, cleared, prevalence = cleared, found, 1 - prevalence

        def right(hit: float, spared: float) -> float:
            return hit * prevalence / (hit * prevalence + (1 - spared) * (1 - prevalence))

        return replace(
            figure, low=right(found.low, cleared.low), high=right(found.high, cleared.high)
        )

    def _reach_of_unseen(self, value: float) -> tuple[float, float]:
        """Give the figure's range, to first order, if all of the positives were unseen ones."""
        if self.metric == "specificity":
            return value, value
        sample, is_stated = self.sample, self.prevalence is not None
        prevalence = self.prevalence or float(np.average(sample.labels, weights=sample.weights))
        return {
            "ppv": (value, 2 * value),
            "npv": (value - prevalence, value),
            "brier": (value, value + prevalence),
            "calibration_slope": (0, value),
            # They would raise the odds, unless those are stated.
            "calibration_intercept": (value, value + (not is_stated)),
        }.get(self.metric, (0, 1))

    def _allowing_for_unseen(self, figure: Estimate, least: float, most: float) -> Estimate:
        share = weighted.unseen_share(self.sample.labels, self.sample.weights, tail=self.alpha)
        return weighted.allowing_for_unseen(figure, share, least=least, most=most)
