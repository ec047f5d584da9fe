"""Whether scores can be read as probabilities (Cox 1958; Brier 1950)."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from cxrgate.stats.estimates import (
    BoolArray,
    Difference,
    Estimate,
    FloatArray,
    IntArray,
    NotEstimableError,
    clustered_se,
)
from cxrgate.stats.proportions import proportion
from cxrgate.stats.roc import require_both_classes

# Scores of exactly 0 and 1 have no logit.
SMALLEST_PROBABILITY = 1e-7


def brier(labels: BoolArray, scores: FloatArray, *, patients: IntArray | None = None) -> Estimate:
    """Estimate the mean squared error of the probabilities."""
    score = Estimate.symmetric(*_mean_and_se(_squared_errors(labels, scores), patients))
    return replace(score, low=float(np.maximum(score.low, 0)))


def paired_brier(
    labels: BoolArray, first: FloatArray, second: FloatArray, *, patients: IntArray | None = None
) -> Difference:
    excess = _squared_errors(labels, first) - _squared_errors(labels, second)
    return Difference.tested(*_mean_and_se(excess, patients))


def calibration_slope(
    labels: BoolArray, scores: FloatArray, *, patients: IntArray | None = None
) -> Estimate:
    """Regress labels on the scores' logits. 1 is ideal, and below 1 is overconfident."""
    logits = _logits(labels, scores)
    positives, negatives = logits[labels], logits[~labels]
    if positives.min() >= negatives.max() or negatives.min() >= positives.max():
        raise NotEstimableError("the classes' scores do not overlap")
    design = np.column_stack([logits - logits.mean(), np.ones(len(logits))])
    return _first_coefficient(labels, design, np.zeros(len(logits)), patients)


def calibration_intercept(
    labels: BoolArray, scores: FloatArray, *, patients: IntArray | None = None
) -> Estimate:
    """Fit the intercept with the slope held at 1. 0 is ideal, and below 0 overestimates risk."""
    return _first_coefficient(labels, np.ones((len(labels), 1)), _logits(labels, scores), patients)


def calibration_curve(
    labels: BoolArray, scores: FloatArray, *, patients: IntArray | None = None, bins: int = 10
) -> list[tuple[float, Estimate]]:
    """Give the mean score and the observed share of positives, in bins of equal count."""
    require_both_classes(labels)
    _require_probabilities(scores)
    edges = np.quantile(scores, np.linspace(0, 1, bins + 1)[1:-1])
    bin_of = edges.searchsorted(scores)
    members = (bin_of == index for index in np.unique(bin_of))
    return [
        (
            float(scores[rows].mean()),
            proportion(labels[rows], patients=None if patients is None else patients[rows]),
        )
        for rows in members
    ]


def _first_coefficient(
    labels: BoolArray, design: FloatArray, offset: FloatArray, patients: IntArray | None
) -> Estimate:
    """Fit a logistic regression with an offset and a sandwich variance, unlike scikit-learn."""

    def loss_and_gradient(coefficients: FloatArray) -> tuple[float, FloatArray]:
        logits = design @ coefficients + offset
        loss = np.logaddexp(0, logits).sum() - logits[labels].sum()
        return loss, (special.expit(logits) - labels) @ design

    def information(coefficients: FloatArray) -> FloatArray:
        fitted = special.expit(design @ coefficients + offset)
        return (design.T * fitted * (1 - fitted)) @ design

    start = np.zeros(design.shape[1])
    fit = optimize.minimize(
        loss_and_gradient, start, jac=True, hess=information, method="trust-exact", tol=1e-8
    ).x
    residuals = labels - special.expit(design @ fit + offset)
    influence = design @ np.linalg.pinv(information(fit))[0] * residuals
    return Estimate.symmetric(float(fit[0]), clustered_se(influence, patients))


def _logits(labels: BoolArray, scores: FloatArray) -> FloatArray:
    require_both_classes(labels)
    _require_probabilities(scores)
    return special.logit(scores.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))


def _squared_errors(labels: BoolArray, scores: FloatArray) -> FloatArray:
    _require_probabilities(scores)
    return np.square(scores - labels)


def _mean_and_se(values: FloatArray, patients: IntArray | None) -> tuple[float, float]:
    return float(values.mean()), clustered_se((values - values.mean()) / len(values), patients)


def _require_probabilities(scores: FloatArray) -> None:
    if not len(scores):
        raise NotEstimableError("no labelled films")
    if scores.min() < 0 or scores.max() > 1:
        raise NotEstimableError("the scores are not probabilities between 0 and 1")
