"""Cut points. A film is called positive when its score is at or above the threshold."""

import numpy as np
from numpy.typing import ArrayLike

from cxrgate.stats.arguments import require_share
from cxrgate.stats.estimates import NEGLIGIBLE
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
    thresholds, false_rate, true_rate = roc_curve(labels, scores)
    index = true_rate - false_rate
    return float(thresholds[np.flatnonzero(index > index.max() - NEGLIGIBLE)[-1]])


def threshold_for_sensitivity(labels: ArrayLike, scores: ArrayLike, target: float) -> float:
    """Find the highest cut point that reaches a sensitivity.

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        scores: Each film's score. Higher means more likely positive.
        target: The least share of the positives to find, from 0 to 1.

    Returns:
        The lowest score to call positive, which is infinity for a target of 0.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: There are no positive films, or no negative ones.

    Examples:
        >>> threshold_for_sensitivity([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], 0.5)
        0.8
    """
    require_share("target", target)
    thresholds, _, true_rate = roc_curve(labels, scores)
    return float(thresholds[np.argmax(true_rate > target - NEGLIGIBLE)])
