"""Compare trailing windows of weeks with a reference, within a budget of false alarms.

Each week ends one window of each length. Every window is a two-sample test, so the reference's own
error is allowed for, and a year's tests share the budget (Bonferroni). Nothing depends on later
films or on when the scan is run. docs/monitoring.md gives the reasons for the rules of counting.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special

from cxrgate.stats.estimates import BoolArray, FloatArray, IntArray

# One for each window, or one for them all.
type Number = FloatArray | np.float64

WINDOW_WEEKS = np.array([1, 2, 3, 4, 6, 9, 13, 26])
WEEKS_IN_A_YEAR = 53
# With fewer, a mean is too far from normal for so small a tail. A share needs no minimum.
FEWEST_PATIENTS_IN_A_WINDOW = 20


@dataclass(frozen=True)
class Visits:
    """A visit is a patient's films in one week. They are in order of patient, and then of week."""

    patient: IntArray
    week: IntArray
    of_film: IntArray

    @classmethod
    def of(cls, patients: IntArray, weeks: IntArray) -> Self:
        span = weeks.max(initial=0) + 1
        visits, of_film = np.unique(patients * span + weeks, return_inverse=True)
        return cls(visits // span, visits % span, of_film)

    def means(self, values: FloatArray) -> "VisitMeans":
        """Average each visit's films, leaving out those whose value is NaN."""
        known = ~np.isnan(values)
        visit, values, size = self.of_film[known], values[known], len(self.patient)
        films = np.bincount(visit, minlength=size)
        first = np.full(size, len(values))
        np.minimum.at(first, visit, np.arange(len(values)))
        seen = films > 0
        means = np.bincount(visit, values, size)[seen] / films[seen]
        return VisitMeans(
            self.patient[seen], self.week[seen], films[seen], means, values[first[seen]]
        )


@dataclass(frozen=True)
class VisitMeans:
    patient: IntArray
    week: IntArray
    films: IntArray
    mean: FloatArray
    first_film: FloatArray


@dataclass(frozen=True)
class Moments:
    """A mean, the variance of what it averages, and how many independent patients it is worth."""

    mean: Number
    variance: Number
    size: Number


@dataclass(frozen=True)
class Scan:
    """Each array has a row for each week, and a column for each window that ends with it."""

    start: IntArray
    mean: FloatArray
    patients: FloatArray
    low: FloatArray
    high: FloatArray
    """The least and the most that the reference expects of the mean."""
    z: FloatArray
    """How far the mean lies outside that range, in standard errors, with a sign."""


def limit(false_alarms_a_year: float) -> float:
    """Give the z that one signal may pass in one direction only so often."""
    return -float(special.ndtri(false_alarms_a_year / WEEKS_IN_A_YEAR / len(WINDOW_WEEKS)))


def is_first(patients: IntArray) -> BoolArray:
    return np.diff(patients, prepend=-1) != 0


@np.errstate(divide="ignore", invalid="ignore")
def scan(
    reference: VisitMeans,
    recent: VisitMeans,
    calendar: IntArray,
    *,
    timed: bool,
    is_share: bool,
    variance_factor: float = 1,
) -> Scan:
    """`calendar` numbers the weeks that have films, and `recent.week` is a place in it."""
    start = np.searchsorted(calendar, calendar[:, None] - WINDOW_WEEKS + 1)
    stop = np.arange(1, len(calendar) + 1)[:, None]

    def in_windows(weeks: IntArray, values: FloatArray | IntArray | None = None) -> FloatArray:
        totals = np.append(0.0, np.bincount(weeks, values, len(calendar)).cumsum())
        return totals[stop] - totals[start]

    counted = np.ones(len(recent.week), bool) if timed else is_first(recent.patient)
    weeks, values = recent.week[counted], recent.mean[counted]
    count = in_windows(weeks)
    mean = in_windows(weeks, values) / count
    variance = (in_windows(weeks, values**2) / count - mean**2).clip(0)
    if timed:
        # Kish's effective size, as if a patient's visits were all alike.
        pairs = _pairs_of_visits(recent, len(calendar))
        squares = pairs[stop, stop] - 2 * pairs[start, stop] + pairs[start, start]
        window, expected = Moments(mean, variance, count**2 / squares), [_every_visit(reference)]
    else:
        window = Moments(mean, variance, count)
        expected = _first_visits(reference, count / in_windows(recent.week, recent.films))

    test = _shares_z if is_share else _means_z
    each = np.array([test(window, one) for one in expected]) / np.sqrt(variance_factor)
    z = np.nan_to_num(each.min(axis=0).clip(0) + each.max(axis=0).clip(None, 0))
    ends = np.array([np.broadcast_to(one.mean, z.shape) for one in expected])
    return Scan(
        start, mean, np.asarray(window.size), np.nanmin(ends, axis=0), np.nanmax(ends, axis=0), z
    )


def _pairs_of_visits(visits: VisitMeans, weeks: int) -> FloatArray:
    """Count one patient's pairs of visits by their two weeks, cumulatively along both axes."""
    shape = visits.patient.max(initial=0) + 1, weeks
    seen = sparse.csr_array((np.ones(len(visits.week)), (visits.patient, visits.week)), shape)
    return np.pad((seen.T @ seen).toarray().cumsum(0).cumsum(1), (1, 0))


def _every_visit(reference: VisitMeans) -> Moments:
    size = len(reference.mean) ** 2 / (np.bincount(reference.patient) ** 2).sum()
    return Moments(reference.mean.mean(), reference.mean.var(), size)


def _first_visits(reference: VisitMeans, patients_per_film: FloatArray) -> list[Moments]:
    """Give what a first visit may look like, by a reference that has no times.

    It may be the patient's first film, or all their films. And where more patients are new than in
    the reference, as when monitoring starts, the excess may be returning ones, who are sicker.
    """
    means, later = reference.mean, reference.films - 1.0
    patients, returns = len(means), later.sum()
    excess = ((patients_per_film * (patients + returns) - patients) / max(returns, 1)).clip(0, 1)
    weight, size = patients + excess * returns, np.asarray(float(patients))
    squares = patients + 2 * excess * returns + excess**2 * (later**2).sum()
    return [
        Moments(reference.first_film.mean(), reference.first_film.var(), size),
        Moments(means.mean(), means.var(), size),
        Moments(
            (means.sum() + excess * (later @ means)) / weight, means.var(), weight**2 / squares
        ),
    ]


def _means_z(window: Moments, reference: Moments) -> FloatArray:
    # The larger variance guards the long tail of a skewed score, and the floor a constant one.
    variance = np.maximum(window.variance, reference.variance).clip(1e-9)
    z = (window.mean - reference.mean) / np.sqrt(variance * (1 / window.size + 1 / reference.size))
    return np.where(window.size >= FEWEST_PATIENTS_IN_A_WINDOW, z, 0)


def _shares_z(window: Moments, reference: Moments) -> FloatArray:
    """The signed root of the G statistic with Yates's correction, which holds for rare events."""
    total = window.size + reference.size
    pooled = ((window.mean * window.size + reference.mean * reference.size) / total).clip(0, 1)
    surplus = (window.mean - pooled) * window.size
    surplus = np.sign(surplus) * (np.abs(surplus) - 0.5).clip(0)
    deviance = sum(
        special.rel_entr((size * share + sign * side * surplus).clip(0), size * share)
        for size, sign in ((window.size, 1), (reference.size, -1))
        for share, side in ((pooled, 1), (1 - pooled, -1))
    )
    return np.sign(surplus) * np.sqrt(2 * np.maximum(deviance, 0))
