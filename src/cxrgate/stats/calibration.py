"""Whether scores can be read as probabilities (Cox 1958; Brier 1950)."""

from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import special

from cxrgate.stats.arguments import as_count, as_labelled_scores
from cxrgate.stats.estimates import (
    BoolArray,
    Difference,
    Estimate,
    FloatArray,
    IntArray,
    Linearised,
    NotEstimableError,
    clustered_se,
)
from cxrgate.stats.proportions import proportion
from cxrgate.stats.roc import require_both_classes

# Scores of exactly 0 and 1 have no logit.
SMALLEST_PROBABILITY = 1e-7


def brier(labels: ArrayLike, scores: ArrayLike, *, patients: ArrayLike | None = None) -> Estimate:
    """Estimate the mean squared error of the probabilities (Brier 1950).

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        scores: Each film's probability of being positive.
        patients: Each film's patient id, by which the variance is clustered.

    Returns:
        The Brier score, with a normal interval cut at 0. Lower is better.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: There are no films, or a score lies outside [0, 1].

    Examples:
        >>> brier([0, 1], [0.25, 0.75]).value
        0.0625
    """
    labels, scores, patients = as_labelled_scores(labels, scores, patients)
    score = Estimate.symmetric(*_mean_and_se(_squared_errors(labels, scores), patients))
    return replace(score, low=float(np.maximum(score.low, 0)))


def paired_brier(
    labels: BoolArray, first: FloatArray, second: FloatArray, *, patients: IntArray | None = None
) -> Difference:
    excess = _squared_errors(labels, first) - _squared_errors(labels, second)
    return Difference.tested(*_mean_and_se(excess, patients))


def calibration_slope(
    labels: ArrayLike, scores: ArrayLike, *, patients: ArrayLike | None = None
) -> Estimate:
    """Regress labels on the scores' logits (Cox 1958).

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        scores: Each film's probability of being positive.
        patients: Each film's patient id, by which the variance is clustered.

    Returns:
        The slope, with a sandwich variance. 1 is ideal, and below 1 is overconfident.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: A class has no films, a score lies outside [0, 1], or the classes'
            scores do not overlap.

    Examples:
        >>> labels = [0, 0, 0, 1, 0, 1, 1, 1]
        >>> round(calibration_slope(labels, [0.1] * 4 + [0.9] * 4).value, 3)
        0.5
    """
    labels, scores, patients = as_labelled_scores(labels, scores, patients)
    return _with_interval(linearised_slope(labels, scores, np.ones(len(labels))), patients)


def calibration_intercept(
    labels: ArrayLike, scores: ArrayLike, *, patients: ArrayLike | None = None
) -> Estimate:
    """Regress labels on the scores' logits, with the slope held at 1 (Cox 1958).

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        scores: Each film's probability of being positive.
        patients: Each film's patient id, by which the variance is clustered.

    Returns:
        The intercept, with a sandwich variance. 0 is ideal, and below 0 overestimates risk.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: A class has no films, or a score lies outside [0, 1].

    Examples:
        >>> round(calibration_intercept([0, 0, 0, 1], [0.5, 0.5, 0.5, 0.5]).value, 3)
        -1.099
    """
    labels, scores, patients = as_labelled_scores(labels, scores, patients)
    return _with_interval(linearised_intercept(labels, scores, np.ones(len(labels))), patients)


def calibration_curve(
    labels: ArrayLike, scores: ArrayLike, *, patients: ArrayLike | None = None, bins: int = 10
) -> list[tuple[float, Estimate]]:
    """Set predicted risk beside observed risk, in bins of equal count.

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        scores: Each film's probability of being positive.
        patients: Each film's patient id, by which the variance is clustered.
        bins: How many bins to form. Tied scores share a bin, so there may be fewer.

    Returns:
        Each bin's mean score and its `proportion` of positives, from the lowest scores up.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: A class has no films, or a score lies outside [0, 1].

    Examples:
        >>> curve = calibration_curve([0, 0, 0, 1], [0.25, 0.25, 0.5, 1.0], bins=2)
        >>> [(score, observed.value) for score, observed in curve]
        [(0.25, 0.0), (0.75, 0.5)]
    """
    labels, scores, patients = as_labelled_scores(labels, scores, patients)
    bins = as_count("bins", bins, least=1)
    members = score_bins(labels, scores, np.ones(len(scores)), bins)
    return [
        (
            float(scores[rows].mean()),
            proportion(labels[rows], patients=None if patients is None else patients[rows]),
        )
        for rows in members
    ]


def score_bins(
    labels: BoolArray, scores: FloatArray, weights: FloatArray, bins: int = 10
) -> list[BoolArray]:
    """Mark the films of each bin of equal weight, from the lowest scores up."""
    require_both_classes(labels)
    _require_probabilities(scores)
    shares = np.linspace(0, 1, bins + 1)[1:-1]
    if np.ptp(weights):
        edges = np.quantile(scores, shares, weights=weights, method="inverted_cdf")
    else:
        edges = np.quantile(scores, shares)
    bin_of = edges.searchsorted(scores)
    return [bin_of == index for index in np.unique(bin_of)]


def linearised_brier(labels: BoolArray, scores: FloatArray, weights: FloatArray) -> Linearised:
    return Linearised.mean(_squared_errors(labels, scores), weights)


def linearised_slope(labels: BoolArray, scores: FloatArray, weights: FloatArray) -> Linearised:
    logits = _logits(labels, scores)
    positives, negatives = logits[labels], logits[~labels]
    if positives.min() >= negatives.max() or negatives.min() >= positives.max():
        raise NotEstimableError("the classes' scores do not overlap")
    design = np.column_stack([logits - logits.mean(), np.ones(len(logits))])
    return _first_coefficient(labels, design, np.zeros(len(logits)), weights)


def linearised_intercept(labels: BoolArray, scores: FloatArray, weights: FloatArray) -> Linearised:
    return _first_coefficient(labels, np.ones((len(labels), 1)), _logits(labels, scores), weights)


def _with_interval(figure: Linearised, patients: IntArray | None) -> Estimate:
    return Estimate.symmetric(figure.value, clustered_se(figure.influence, patients))


def _first_coefficient(
    labels: BoolArray, design: FloatArray, offset: FloatArray, weights: FloatArray
) -> Linearised:
    """Fit a logistic regression with an offset and a sandwich variance, unlike scikit-learn."""
    weights = weights / weights.mean()

    def loss_and_gradient(coefficients: FloatArray) -> tuple[float, FloatArray]:
        logits = design @ coefficients + offset
        loss = (weights * np.logaddexp(0, logits)).sum() - (weights * logits)[labels].sum()
        return loss, weights * (special.expit(logits) - labels) @ design

    def information(coefficients: FloatArray) -> FloatArray:
        fitted = special.expit(design @ coefficients + offset)
        return (design.T * weights * fitted * (1 - fitted)) @ design

    start = np.zeros(design.shape[1])
    # Reached through `scipy`, it is loaded only now, and not by every stage.
    fit = scipy.optimize.minimize(
        loss_and_gradient, start, jac=True, hess=information, method="trust-exact", tol=1e-8
    ).x
    residuals = weights * (labels - special.expit(design @ fit + offset))
    influence = design @ np.linalg.pinv(information(fit))[0] * residuals
    return Linearised(float(fit[0]), influence)


def _logits(labels: BoolArray, scores: FloatArray) -> FloatArray:
    require_both_classes(labels)
    _require_probabilities(scores)
    # In half precision, 1 - SMALLEST_PROBABILITY rounds to 1.
    highest = 1 - max(SMALLEST_PROBABILITY, float(np.finfo(scores.dtype).epsneg))
    return special.logit(scores.clip(SMALLEST_PROBABILITY, highest))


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
