"""The FROC curve, and lesion sensitivity at a fixed number of false marks per film."""

import math

import numpy as np
from numpy.typing import ArrayLike

from cxrgate.stats.arguments import as_patients, require_instances, require_rate, require_tail
from cxrgate.stats.estimates import (
    NEGLIGIBLE,
    TAIL,
    Difference,
    Estimate,
    FloatArray,
    IntArray,
    Z,
    no_surer_than,
    wilson,
)
from cxrgate.stats.marks import Marks


def froc_curve(marks: Marks) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Trace the FROC curve. A mark counts at or above a threshold.

    Args:
        marks: The ratings, as from `match_marks`.

    Returns:
        Falling thresholds, from infinity, their false marks per film and their lesion sensitivity.

    Raises:
        InvalidArgumentError: `marks` is not a `Marks`.
        NotEstimableError: There are no lesions.

    Examples:
        >>> marks = Marks(4, [0, 1], [0.9, -np.inf], false_films=[2], false_scores=[0.4])
        >>> [axis.tolist() for axis in froc_curve(marks)]
        [[inf, 0.9, 0.4], [0.0, 0.0, 0.25], [0.0, 0.5, 0.5]]
    """
    require_instances(Marks, "match_marks", marks=marks)
    marks.require_lesions()
    found = marks.lesion_scores[np.isfinite(marks.lesion_scores)]
    thresholds = np.unique(np.concatenate([found, marks.false_scores, [np.inf]]))
    false_marks, hits = (
        len(scores) - np.sort(scores).searchsorted(thresholds)
        for scores in (marks.false_scores, found)
    )
    return thresholds[::-1], false_marks[::-1] / marks.films, hits[::-1] / len(marks.lesion_scores)


def sensitivity_at(
    marks: Marks, rate: float, *, patients: ArrayLike | None = None, tail: float = TAIL
) -> Estimate:
    """Estimate the best lesion sensitivity within a budget of false marks.

    Args:
        marks: The ratings, as from `match_marks`.
        rate: The most false marks per film to allow.
        patients: Each film's patient id, by which the variance is clustered.
        tail: The chance that each end of the interval errs.

    Returns:
        The sensitivity, not interpolated. Its interval is Wilson's, on the number of independent
        lesions that would give the same variance, and never more than there are.

    Raises:
        InvalidArgumentError: `rate` is negative or not finite, or `patients` does not give one id
            for each film.
        NotEstimableError: There are no lesions.

    Examples:
        >>> marks = Marks(4, [0, 1], [0.9, 0.3], false_films=[2], false_scores=[0.4])
        >>> sensitivity_at(marks, 0).value, sensitivity_at(marks, 0.25).value
        (0.5, 1.0)
    """
    require_instances(Marks, "match_marks", marks=marks)
    require_rate(rate)
    require_tail(tail)
    patients = as_patients(patients, marks.films, "marks.films")
    patients = np.arange(marks.films) if patients is None else patients
    value, influence = _sensitivity_and_influence(marks, rate, patients)
    se = _standard_error(influence, marks, patients)
    if math.isnan(se):
        return Estimate(value, se, se, se)
    people = len(np.unique(patients[marks.lesion_films]))
    if se < NEGLIGIBLE or value in (0, 1):
        count: float = people
    else:
        count = min(value * (1 - value) / se**2, len(marks.lesion_films))
    interval = no_surer_than(wilson(1, people, tail=tail).low, wilson(value, count, tail=tail))
    return Estimate(value, se, interval.low, interval.high)


def paired_sensitivity_at(
    first: Marks, second: Marks, rate: float, *, patients: IntArray | None = None
) -> Difference:
    """Compare two models' lesion sensitivities on the same films, each at its own threshold."""
    patients = np.arange(first.films) if patients is None else patients
    first_value, first_influence = _sensitivity_and_influence(first, rate, patients)
    second_value, second_influence = _sensitivity_and_influence(second, rate, patients)
    se = _standard_error(first_influence - second_influence, first, patients)
    return Difference.tested(first_value - second_value, se)


def _sensitivity_and_influence(
    marks: Marks, rate: float, patients: IntArray
) -> tuple[float, FloatArray]:
    """Linearise the estimate into a term per film (the delta method).

    The threshold comes from the same films, so a film counts twice: through its hits, and
    through its false marks, which move the threshold along the curve's slope.
    """
    marks.require_lesions()
    descending = np.append(-np.sort(-marks.false_scores), -np.inf)

    def first_excluded(at_rate: float) -> float:
        allowed = math.floor(at_rate * marks.films + 1e-9)
        return descending[min(allowed, len(descending) - 1)]

    hit = marks.lesion_scores > first_excluded(rate)
    value = float(hit.mean())
    through_hits = np.bincount(marks.lesion_films, hit - value, marks.films) / len(hit)

    counted = marks.false_films[marks.false_scores >= first_excluded(rate)]
    false_marks = np.bincount(counted, minlength=marks.films)
    excess = (false_marks - false_marks.mean()) / marks.films
    # The slope is taken over the range in which the rate itself is uncertain.
    reach = max(Z * float(np.linalg.norm(np.bincount(patients, excess))), 1 / marks.films)
    low, high = max(rate - reach, 0), rate + reach
    gained = (marks.lesion_scores > first_excluded(high)) & (
        marks.lesion_scores <= first_excluded(low)
    )
    return value, through_hits - gained.mean() / (high - low) * excess


def _standard_error(influence: FloatArray, marks: Marks, patients: IntArray) -> float:
    with_lesions = len(np.unique(patients[marks.lesion_films]))
    if with_lesions < 2:
        return math.nan
    squares = np.square(np.bincount(patients, influence)).sum()
    return math.sqrt(squares * with_lesions / (with_lesions - 1))
