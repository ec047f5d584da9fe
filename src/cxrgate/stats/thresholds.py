"""Cut points. A film is called positive when its score is at or above the threshold."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cxrgate.stats.arguments import as_labelled_scores, require_share
from cxrgate.stats.estimates import NEGLIGIBLE, FloatArray, NotEstimableError
from cxrgate.stats.roc import roc_curve


def youden_threshold(labels: ArrayLike, scores: ArrayLike) -> float:
    """Find the cut point that maximises sensitivity plus specificity (Youden 1950).

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        scores: Each film's score. Higher means more likely positive.

    Returns:
        The lowest score to call positive. Of equally good cut points, it is the most sensitive.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: There are no positive films, or no negative ones.

    Examples:
        >>> youden_threshold([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        0.35
    """
    return youden_point(*roc_curve(labels, scores))


def youden_point(thresholds: FloatArray, false_rate: FloatArray, true_rate: FloatArray) -> float:
    index = true_rate - false_rate
    return float(thresholds[np.flatnonzero(index > index.max() - NEGLIGIBLE)[-1]])


def threshold_for_sensitivity(
    labels: ArrayLike,
    scores: ArrayLike,
    target: float,
    *,
    confidence: float | None = None,
    patients: ArrayLike | None = None,
) -> float:
    """Find the highest cut point that reaches a sensitivity.

    With `confidence`, it is an order statistic of the positives' scores (Wilks 1941), which holds
    whatever their distribution. Each patient then counts once, by their lowest-scoring film.

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        scores: Each film's score. Higher means more likely positive.
        target: The least share of the positives to find, from 0 to 1.
        confidence: The chance that the target is reached on new patients like these. Without it,
            the target is reached on these very films.
        patients: Each film's patient. Without it, each film is another patient's.

    Returns:
        The lowest score to call positive, which is infinity for a target of 0 with no `confidence`.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: There are no negative films, or too few positive patients.

    Examples:
        >>> threshold_for_sensitivity([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], 0.5)
        0.8
        >>> threshold_for_sensitivity([0] + [1] * 50, range(51), 0.9, confidence=0.95)
        2.0
    """
    require_share("target", target)
    labels, scores, patients = as_labelled_scores(labels, scores, patients)
    thresholds, _, true_rate = roc_curve(labels, scores)
    if confidence is None:
        return float(thresholds[np.argmax(true_rate > target - NEGLIGIBLE)])
    require_share("confidence", confidence)
    order = np.flatnonzero(labels)[np.argsort(scores[labels])]
    firsts = np.unique(order if patients is None else patients[order], return_index=True)[1]
    lowest = np.sort(scores[order[firsts]])
    # The k-th lowest score reaches the target if at least k patients lie under its true cut point.
    chances = special.bdtrc(np.arange(len(lowest)), len(lowest), 1 - target)
    if not (sure := np.count_nonzero(chances >= confidence)):
        if target == 1 or confidence == 1:
            raise NotEstimableError("no number of patients can promise that")
        needed = math.ceil(math.log1p(-confidence) / math.log(target))
        raise NotEstimableError(
            f"a sensitivity of {target:g} with {100 * confidence:g}% confidence needs "
            f"{needed:,} positive patients, and there are {len(lowest):,}"
        )
    return float(lowest[sure - 1])
