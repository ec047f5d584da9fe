"""Cut points. A film is called positive when its score is at or above the threshold."""

import numpy as np

from cxrgate.stats.estimates import NEGLIGIBLE, BoolArray, FloatArray
from cxrgate.stats.roc import roc_curve


def youden_threshold(labels: BoolArray, scores: FloatArray) -> float:
    """Maximise sensitivity plus specificity (Youden 1950). Of equals, take the most sensitive."""
    thresholds, false_rate, true_rate = roc_curve(labels, scores)
    index = true_rate - false_rate
    return float(thresholds[np.flatnonzero(index > index.max() - NEGLIGIBLE)[-1]])


def threshold_for_sensitivity(labels: BoolArray, scores: FloatArray, target: float) -> float:
    """Return the highest threshold that finds at least this share of the positives."""
    thresholds, _, true_rate = roc_curve(labels, scores)
    return float(thresholds[np.argmax(true_rate > target - NEGLIGIBLE)])
