"""Average precision."""

import math

import numpy as np

from cxrgate.stats.estimates import BoolArray, Estimate, FloatArray, IntArray, clustered_se
from cxrgate.stats.roc import logit_interval, require_both_classes


def average_precision(
    labels: BoolArray, scores: FloatArray, *, patients: IntArray | None = None
) -> Estimate:
    """Average the precision at each positive's score, without interpolation.

    The variance is the infinitesimal jackknife's, which scikit-learn's figure doesn't come with.
    """
    require_both_classes(labels)
    rank = np.unique(scores, return_inverse=True)[1]
    films_at, positives_at = np.bincount(rank), np.bincount(rank, labels)
    called = films_at[::-1].cumsum()[::-1]
    precision = positives_at[::-1].cumsum()[::-1] / called
    value = float((positives_at * precision).sum() / labels.sum())

    # A film moves the precision of every positive that scores no higher than it does.
    reach = (positives_at / called).cumsum()[rank]
    dilution = (positives_at * precision / called).cumsum()[rank]
    influence = (labels * (precision[rank] - value + reach) - dilution) / labels.sum()
    people = np.arange(len(labels)) if patients is None else patients
    pairs = min(len(np.unique(people[labels])), len(np.unique(people[~labels])))
    if pairs < 2:
        return Estimate(value, math.nan, math.nan, math.nan)
    return logit_interval(value, clustered_se(influence, patients), pairs=pairs)
