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
    Linearised,
    Z,
    no_surer_than,
    weight_below,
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
    return weighted_froc_curve(marks, np.ones(marks.films))


def weighted_froc_curve(
    marks: Marks, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    marks.require_lesions()
    found = marks.lesion_scores[np.isfinite(marks.lesion_scores)]
    thresholds = np.unique(np.concatenate([found, marks.false_scores, [np.inf]]))[::-1]
    false = weight_below(thresholds, marks.false_scores, weights[marks.false_films])
    missed = weight_below(thresholds, marks.lesion_scores, weights[marks.lesion_films])
    return thresholds, (false[0] - false) / weights.sum(), (missed[0] - missed) / missed[0]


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
    figure = linearised_sensitivity_at(marks, rate, patients, np.ones(marks.films))
    value, se = figure.value, _standard_error(figure.influence, marks, patients)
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
    ours, theirs = (
        linearised_sensitivity_at(marks, rate, patients, np.ones(first.films))
        for marks in (first, second)
    )
    lead = ours - theirs
    return Difference.tested(lead.value, _standard_error(lead.influence, first, patients))


def linearised_sensitivity_at(
    marks: Marks, rate: float, patients: IntArray, weights: FloatArray
) -> Linearised:
    """The threshold comes from the same films, so a film counts twice in the variance.

    It counts through its hits, and through its false marks, which move the threshold along the
    curve's slope.
    """
    marks.require_lesions()
    weights = weights / weights.mean()
    order = np.argsort(-marks.false_scores)
    descending = np.append(marks.false_scores[order], -np.inf)
    spent = weights[marks.false_films[order]].cumsum()

    def first_excluded(at_rate: float) -> float:
        return float(descending[spent.searchsorted(at_rate * marks.films + 1e-9, "right")])

    of_lesions = weights[marks.lesion_films]
    hits = Linearised.mean(marks.lesion_scores > first_excluded(rate), of_lesions)
    through_hits = np.bincount(marks.lesion_films, hits.influence, marks.films)

    counted = marks.false_films[marks.false_scores >= first_excluded(rate)]
    false_marks = np.bincount(counted, minlength=marks.films).astype(np.float64)
    excess = Linearised.mean(false_marks, weights).influence
    # The slope is taken over the range in which the rate itself is uncertain.
    reach = max(Z * float(np.linalg.norm(np.bincount(patients, excess))), 1 / marks.films)
    low, high = max(rate - reach, 0), rate + reach
    gained = (marks.lesion_scores > first_excluded(high)) & (
        marks.lesion_scores <= first_excluded(low)
    )
    slope = np.average(gained, weights=of_lesions) / (high - low)
    return Linearised(hits.value, through_hits - slope * excess)


def _standard_error(influence: FloatArray, marks: Marks, patients: IntArray) -> float:
    with_lesions = len(np.unique(patients[marks.lesion_films]))
    if with_lesions < 2:
        return math.nan
    squares = np.square(np.bincount(patients, influence)).sum()
    return math.sqrt(squares * with_lesions / (with_lesions - 1))
