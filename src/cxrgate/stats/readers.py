"""Compare a model with radiologists, each of whom gives yes or no on some of the films."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cxrgate.stats.estimates import (
    NEGLIGIBLE,
    TAIL,
    BoolArray,
    Estimate,
    FloatArray,
    IntArray,
    Linearised,
    NotEstimableError,
    Z,
)
from cxrgate.stats.roc import read_roc_curve, weighted_roc_curve


@dataclass(frozen=True)
class Reading:
    """One reader's calls, with the labels that they are scored against."""

    films: IntArray
    """Positions in the arrays of scores, weights and patients."""
    calls: BoolArray
    labels: BoolArray


def lead_over_reader(reading: Reading, scores: FloatArray, weights: FloatArray) -> Linearised:
    """Subtract a reader's sensitivity from the model's at that reader's specificity.

    An error in the specificity moves the model along its ROC curve, so it counts by the curve's
    slope. That is taken across the specificity's own interval (Woodruff 1952).
    """
    labels, calls = reading.labels, reading.calls
    scores, weights = scores[reading.films], weights[reading.films]
    thresholds, *curve = weighted_roc_curve(labels, scores, weights)

    def found_at(false_rate: float) -> float:
        return read_roc_curve(curve[0], curve[1], 1 - false_rate)

    found, alarms = (Linearised.mean(calls, weights * own) for own in (labels, ~labels))
    negatives = np.count_nonzero(~labels)
    reach = max(Z * math.sqrt(alarms.value * (1 - alarms.value) / negatives), 2 / negatives)
    low, high = max(0, alarms.value - reach), min(1, alarms.value + reach)
    slope = (found_at(high) - found_at(low)) / (high - low)
    matched = scores >= thresholds[curve[0].searchsorted(alarms.value + NEGLIGIBLE) - 1]
    its_found, its_alarms = (Linearised.mean(matched, weights * own) for own in (labels, ~labels))
    influence = (its_found - found).influence + slope * (alarms - its_alarms).influence
    return Linearised(found_at(alarms.value) - found.value, influence)


def lead_over_readers(
    readings: Sequence[Reading],
    scores: FloatArray,
    weights: FloatArray,
    patients: IntArray,
    *,
    tail: float = TAIL,
) -> Estimate:
    """Average `lead_over_reader`, with readers and patients both taken as a random sample.

    The variance is Obuchowski and Rockette's (1995), with Hillis's (2007) degrees of freedom. It is
    never less than that for these readers alone.
    """
    if (count := len(readings)) < 2:
        raise NotEstimableError("fewer than two readers can be scored")
    leads = [lead_over_reader(reading, scores, weights) for reading in readings]
    by_patient = np.array(
        [
            np.bincount(patients[reading.films], lead.influence, patients.max() + 1)
            for reading, lead in zip(readings, leads, strict=True)
        ]
    )
    covariance, values = by_patient @ by_patient.T, [lead.value for lead in leads]
    of_readers = float(np.var(values, ddof=1)) / count
    shared = (covariance.sum() - covariance.trace()) / (count * (count - 1))
    variance = max(of_readers + max(shared, 0), covariance.mean())
    df = (count - 1) * (variance / of_readers) ** 2 if of_readers > NEGLIGIBLE else math.inf
    return Estimate.symmetric(float(np.mean(values)), math.sqrt(variance), df=df, tail=tail)
