"""Average precision."""

import math

import numpy as np
from numpy.typing import ArrayLike

from cxrgate.stats.arguments import as_labelled_scores
from cxrgate.stats.estimates import BoolArray, Estimate, FloatArray, Linearised, clustered_se
from cxrgate.stats.roc import logit_interval, require_both_classes


def average_precision(
    labels: ArrayLike, scores: ArrayLike, *, patients: ArrayLike | None = None
) -> Estimate:
    """Average the precision at each positive's score, without interpolation.

    The variance is the infinitesimal jackknife's, which scikit-learn's figure doesn't come with.

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        scores: Each film's score. Higher means more likely positive.
        patients: Each film's patient id, by which the variance is clustered.

    Returns:
        The average precision, with an interval formed on the logit scale.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: There are no positive films, or no negative ones.

    Examples:
        >>> round(average_precision([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).value, 3)
        0.833
    """
    labels, scores, patients = as_labelled_scores(labels, scores, patients)
    figure = linearised_average_precision(labels, scores, np.ones(len(labels)))
    people = np.arange(len(labels)) if patients is None else patients
    pairs = min(len(np.unique(people[labels])), len(np.unique(people[~labels])))
    if pairs < 2:
        return Estimate(figure.value, math.nan, math.nan, math.nan)
    return logit_interval(figure.value, clustered_se(figure.influence, patients), pairs=pairs)


def linearised_average_precision(
    labels: BoolArray, scores: FloatArray, weights: FloatArray
) -> Linearised:
    require_both_classes(labels)
    rank = np.unique(scores, return_inverse=True)[1]
    films_at, positives_at = np.bincount(rank, weights), np.bincount(rank, weights * labels)
    called = films_at[::-1].cumsum()[::-1]
    precision = positives_at[::-1].cumsum()[::-1] / called
    value = float((positives_at * precision).sum() / positives_at.sum())

    # A film moves the precision of every positive that scores no higher than it does.
    reach = (positives_at / called).cumsum()[rank]
    dilution = (positives_at * precision / called).cumsum()[rank]
    moved = labels * (precision[rank] - value + reach) - dilution
    return Linearised(value, weights * moved / positives_at.sum())
