"""The area under the ROC curve, with variances by film or by patient."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from cxrgate.stats.estimates import (
    NEGLIGIBLE,
    TAIL,
    BoolArray,
    Difference,
    Estimate,
    FloatArray,
    IntArray,
    NotEstimableError,
    Z,
    wins_over,
)


def delong(labels: BoolArray, scores: FloatArray, *, patients: IntArray | None = None) -> Estimate:
    """Estimate the AUC (DeLong et al. 1988), with a normal interval cut to [0, 1].

    `patients` numbers each film's patient from 0, and clusters the variance (Obuchowski 1997).
    """
    auc = Estimate.symmetric(*_mean_and_se(labels, _placements(labels, scores), patients))
    return replace(auc, low=float(np.clip(auc.low, 0, 1)), high=float(np.clip(auc.high, 0, 1)))


def paired_delong(
    labels: BoolArray, first: FloatArray, second: FloatArray, *, patients: IntArray | None = None
) -> Difference:
    """Compare two AUCs measured on the same films (DeLong et al. 1988)."""
    gains = _placements(labels, first) - _placements(labels, second)
    return Difference.tested(*_mean_and_se(labels, gains, patients))


def unpaired_delong(first: Estimate, second: Estimate, *, sizes: tuple[int, int]) -> Difference:
    """Compare AUCs from separate samples of these sizes, with Welch's degrees of freedom."""
    variances = np.array([first.se, second.se]) ** 2
    se = math.sqrt(variances.sum())
    if not se >= NEGLIGIBLE:
        return Difference.tested(first.value - second.value, se)
    df = variances.sum() ** 2 / (variances**2 / (np.array(sizes) - 1)).sum()
    return Difference.tested(first.value - second.value, se, df=df)


def logit_interval(auc: float, se: float, *, pairs: int) -> Estimate:
    """Bound an AUC on the logit scale, which keeps its error rate near 1 where Wald's doesn't.

    Perfect separation has no variance. It is bounded as if `pairs` independent positive-negative
    pairs, as many as the smaller class has patients, had all come out right (Clopper and Pearson).
    """
    if se < NEGLIGIBLE:
        slack = 1 - TAIL ** (1 / pairs)
        return Estimate(auc, 0, max(0.0, auc - slack), min(1.0, auc + slack))
    margin = Z * se / (auc * (1 - auc))
    low, high = special.expit(special.logit(auc) + np.array([-margin, margin]))
    return Estimate(auc, se, float(low), float(high))


def bounded_auc(labels: BoolArray, scores: FloatArray, patients: IntArray) -> Estimate:
    """Do as `delong` does, with the interval that the gates use."""
    auc = delong(labels, scores, patients=patients)
    if math.isnan(auc.se):
        return auc
    pairs = min(len(np.unique(patients[members])) for members in (labels, ~labels))
    return logit_interval(auc.value, auc.se, pairs=pairs)


def bounded_difference(first: Estimate, second: Estimate, *, correlation: float = 0) -> Estimate:
    """Subtract two figures, keeping their intervals' skew (Newcombe 1998)."""

    def combined(one: float, other: float) -> float:
        return math.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))

    value = first.value - second.value
    if math.isnan(first.se + second.se):
        return Estimate(value, math.nan, math.nan, math.nan)
    return Estimate(
        value,
        combined(first.se, second.se),
        value - combined(first.value - first.low, second.high - second.value),
        value + combined(first.high - first.value, second.value - second.low),
    )


def roc_curve(labels: BoolArray, scores: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return falling thresholds, from infinity, with their false- and true-positive rates."""
    require_both_classes(labels)
    thresholds = np.append(np.unique(scores), np.inf)[::-1]
    false_rate, true_rate = (
        1 - np.sort(group).searchsorted(thresholds) / len(group)
        for group in (scores[~labels], scores[labels])
    )
    return thresholds, false_rate, true_rate


def sensitivity_at_specificity(labels: BoolArray, scores: FloatArray, specificity: float) -> float:
    """Read the ROC curve: the top of a vertical step, and otherwise linear between points."""
    _, false_rate, true_rate = roc_curve(labels, scores)
    on_a_point = np.abs(false_rate - (1 - specificity)) < NEGLIGIBLE
    if on_a_point.any():
        return float(true_rate[on_a_point].max())
    return float(np.interp(1 - specificity, false_rate, true_rate))


def require_both_classes(labels: BoolArray) -> None:
    if not labels.any():
        raise NotEstimableError("no positive films")
    if labels.all():
        raise NotEstimableError("no negative films")


def _placements(labels: BoolArray, scores: FloatArray) -> FloatArray:
    """Give each film the share of the other class against which it is ranked correctly."""
    require_both_classes(labels)
    positives, negatives = scores[labels], scores[~labels]
    placements = np.empty(len(labels))
    placements[labels] = wins_over(positives, negatives) / len(negatives)
    placements[~labels] = 1 - wins_over(negatives, positives) / len(positives)
    return placements


def _mean_and_se(
    labels: BoolArray, placements: FloatArray, patients: IntArray | None
) -> tuple[float, float]:
    """Apply Obuchowski's variance, which is DeLong's when every film is its own patient."""
    mean = float(placements[labels].mean())
    if patients is None:
        patients = np.arange(len(labels))
    slots = patients.max() + 1

    variance, totals = 0.0, []
    for members in (labels, ~labels):
        count = np.count_nonzero(np.bincount(patients[members]))
        if count < 2:
            return mean, math.nan
        totals.append(np.bincount(patients[members], placements[members] - mean, slots))
        totals[-1] /= members.sum()
        variance += count / (count - 1) * np.square(totals[-1]).sum()
    everyone = np.count_nonzero(np.bincount(patients))
    variance += 2 * everyone / (everyone - 1) * (totals[0] * totals[1]).sum()
    return mean, math.sqrt(max(variance, 0))
