"""Compare trailing windows of weeks with a reference, within a budget of false alarms.

Each week ends one window of each length. Every window is a two-sample test, so the reference's own
error is allowed for, and a year's tests share the budget (Bonferroni). Nothing depends on later
films or on when the scan is run. docs/monitoring.md gives the reasons for the rules of counting.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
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
# A reference without times cannot say how returning patients differ. They are sicker, so their mean
# may lie this many standard deviations from the others'. Their test gets a tenth of the budget.
RETURNING_SHIFTS, RETURNING_PART = (-0.25, 1.0), 0.1
# How many standard errors the newest weeks must lie from an episode's, to end it.
RECOVERY_Z = 4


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
class Comparison:
    """Windows beside the reference. Arrays have a row per week and a column per length."""

    window: Moments
    low: FloatArray
    high: FloatArray
    """The least and the most that the reference expects of the window's mean."""
    excess: FloatArray
    """How far the mean lies outside that range, with a sign. The limit is at 1 and -1."""


@dataclass(frozen=True)
class Episode:
    """A stretch of weeks in which a signal was past its limit. Weeks are places in a calendar."""

    since: int
    raised: int
    length: int
    """The column of the window that raised it."""
    back_since: int | None = None
    """The first of the weeks that showed it to be over."""
    closed: int | None = None


@dataclass(frozen=True)
class Scan:
    """One signal's windows, tested."""

    start: IntArray
    visits: Comparison
    """Of every visit."""
    strongest: Comparison
    """Of every visit or of first visits alone, whichever is further past its limit."""
    test: Callable[[Moments, Moments], FloatArray]

    def episodes(self, sign: int, first_week: int) -> Iterator[Episode]:
        """Find the episodes of a rise (1) or a fall (-1)."""
        excess = sign * self.strongest.excess
        return find_episodes(excess, self.start, first_week, partial(self._is_back, sign))

    @np.errstate(divide="ignore", invalid="ignore")
    def _is_back(self, sign: int, since: int) -> BoolArray:
        """Mark the windows that are like the reference, and clearly unlike the episode before them.

        To be within the limit is not enough, since any window with few films is.
        """
        window = self.visits.window
        size, mean, variance = (
            np.nan_to_num(np.asarray(values)[:, 0])
            for values in (window.size, window.mean, window.variance)
        )

        def in_episode(values: FloatArray) -> FloatArray:
            totals = np.append(0, values.cumsum())
            return totals[self.start] - totals[since]

        count = in_episode(size)
        level = in_episode(size * mean) / count
        spread = in_episode(size * (variance + mean**2)) / count - level**2
        halfway = (level + (self.visits.high if sign > 0 else self.visits.low)) / 2
        return (
            (sign * self.test(window, Moments(level, spread, count)) < -RECOVERY_Z)
            & (sign * (window.mean - halfway) < 0)
            & (np.maximum.accumulate(sign * self.strongest.excess, axis=1) < 0.5)
        )


def find_episodes(
    excess: FloatArray, start: IntArray, first_week: int, is_back: Callable[[int], BoolArray]
) -> Iterator[Episode]:
    """Open an episode where `excess` passes 1, and close it where `is_back(since)` first holds.

    The weeks of a closed episode raise no other.
    """
    week = np.arange(len(start))[:, None]
    closed = -1
    while True:
        open_to = np.where((start >= first_week) & (week > closed), excess, 0)
        if not len(crossings := np.flatnonzero(open_to.max(axis=1) > 1)):
            return
        raised = int(crossings[0])
        length = int(open_to[raised].argmax())
        since = int(start[raised, length])
        if not len(recoveries := np.argwhere(is_back(since) & (start > raised))):
            yield Episode(since, raised, length)
            return
        closed, first_week = int(recoveries[0, 0]), int(start[tuple(recoveries[0])])
        yield Episode(since, raised, length, first_week, closed)


def limit(false_alarms_a_year: float) -> float:
    """Give the z that one signal may pass in one direction only so often."""
    return -float(special.ndtri(false_alarms_a_year / WEEKS_IN_A_YEAR / len(WINDOW_WEEKS)))


def is_first(patients: IntArray) -> BoolArray:
    """Mark each patient's first visit, among visits in order of patient."""
    return np.diff(patients, prepend=-1) != 0


@np.errstate(divide="ignore", invalid="ignore")
def scan(
    reference: VisitMeans,
    recent: VisitMeans,
    calendar: IntArray,
    budget: float,
    *,
    timed: bool,
    is_share: bool,
    variance_factor: float = 1,
) -> Scan:
    """Test every window of one signal, with `budget` false alarms a year in each direction.

    `calendar` numbers the weeks that have films, and `recent.week` is a place in it.
    """
    start = np.searchsorted(calendar, calendar[:, None] - WINDOW_WEEKS + 1)
    stop = np.arange(1, len(calendar) + 1)[:, None]

    def in_windows(weeks: IntArray, values: FloatArray | IntArray | None = None) -> FloatArray:
        totals = np.append(0.0, np.bincount(weeks, values, len(calendar)).cumsum())
        return totals[stop] - totals[start]

    def moments(weeks: IntArray, values: FloatArray) -> Moments:
        count = in_windows(weeks)
        mean = in_windows(weeks, values) / count
        return Moments(mean, (in_windows(weeks, values**2) / count - mean**2).clip(0), count)

    def test(window: Moments, other: Moments) -> FloatArray:
        z = _shares_z(window, other) if is_share else _means_z(window, other)
        return z / math.sqrt(variance_factor)

    def compare(window: Moments, expected: Sequence[Moments], part: float) -> Comparison:
        each = np.array([test(window, end) for end in expected])
        z = np.nan_to_num(each.min(axis=0).clip(0) + each.max(axis=0).clip(None, 0))
        ends = np.array([np.broadcast_to(end.mean, z.shape) for end in expected])
        low, high = np.nanmin(ends, axis=0), np.nanmax(ends, axis=0)
        return Comparison(window, low, high, z / limit(part * budget))

    every = moments(recent.week, recent.mean)
    # Kish's effective size, as if a patient's visits were all alike.
    pairs = _pairs_of_visits(recent, len(calendar))
    squares = pairs[stop, stop] - 2 * pairs[start, stop] + pairs[start, start]
    window = replace(every, size=every.size**2 / squares)
    if timed:
        visits = compare(window, [_every_visit(reference)], 1)
        return Scan(start, visits, visits, test)

    is_new = is_first(recent.patient)
    new = moments(recent.week[is_new], recent.mean[is_new])
    expected = _first_visits(reference, new.size / in_windows(recent.week, recent.films))
    firsts = compare(new, expected, 1 - RETURNING_PART)
    with_returns = _with_returns(reference, 1 - new.size / every.size, is_share=is_share)
    visits = compare(window, [*expected, *with_returns], RETURNING_PART)
    return Scan(start, visits, _stronger(firsts, visits), test)


def _stronger(first: Comparison, second: Comparison) -> Comparison:
    def pick(ours: Number, theirs: Number) -> FloatArray:
        return np.where(np.abs(first.excess) >= np.abs(second.excess), ours, theirs)

    window = Moments(*map(pick, astuple(first.window), astuple(second.window)))
    ends = pick(first.low, second.low), pick(first.high, second.high)
    return Comparison(window, *ends, pick(first.excess, second.excess))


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


def _with_returns(reference: VisitMeans, returning: Number, *, is_share: bool) -> list[Moments]:
    """Give how far a share of returning visits may move the mean, though nothing has changed."""
    patients = _every_visit(reference)
    ends = (patients.mean + by * returning * np.sqrt(patients.variance) for by in RETURNING_SHIFTS)
    return [replace(patients, mean=end.clip(0, 1) if is_share else end) for end in ends]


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
