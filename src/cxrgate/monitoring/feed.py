"""Go by the calendar: which dates can be believed, and whether the films are still coming."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from cxrgate.monitoring.films import EARLIEST_DATE
from cxrgate.monitoring.scan import WEEKS_IN_A_YEAR, Episode, find_episodes
from cxrgate.monitoring.signals import NOT_STATED, Stream
from cxrgate.stats.estimates import BoolArray, FloatArray, IntArray

TIME = "datetime64[us]"
A_MONDAY, DAY, WEEK = np.datetime64("1900-01-01", "us"), pd.Timedelta(days=1), pd.Timedelta(weeks=1)
FILM_COUNT, SILENCE = "film count", "days without a film"

# Fewer films than this, a month away from all the others, have wrong dates.
FEWEST_FILMS_IN_A_RUN, STRAY_WEEKS = 20, 4
# So has a single week's worth, however many, that is half a year before the rest.
DUMMY_WEEKS = 26
# Christmas beside a weekend closes a clinic for five days. A weekly clinic may miss no week.
SILENT_DAYS, SILENT_DAYS_OF_A_WEEKLY_FEED = 6, 13
USUAL_WEEKS = 8
MOST_SITES = 50
COUNT_WINDOWS = np.array([1, 2, 4])
# For each window, as shares of the usual number: what counts as starved, and what holidays leave.
STARVED, HOLIDAYS = np.array([0.15, 0.25, 0.6]), np.array([0.35, 0.5, 0.85])
RECOVERED = 0.8


def weeks_of(times: "pd.Series[pd.Timestamp]") -> IntArray:
    """Number the weeks, which run from Monday to Sunday."""
    return (times.to_numpy(TIME) - A_MONDAY) // WEEK.to_timedelta64()


def mondays_of(weeks: IntArray) -> NDArray[np.datetime64]:
    return A_MONDAY + weeks * WEEK.to_timedelta64()


@dataclass(frozen=True)
class Period:
    """The span that is judged."""

    start: pd.Timestamp
    """The Monday of the feed's first week. Films before it have dummy or stray dates."""
    since: pd.Timestamp
    """The Monday of the first week that can raise an alarm."""
    until: pd.Timestamp
    latest: pd.Timestamp
    """Films after this have wrong dates, and those between `until` and it wait."""

    @classmethod
    def of(
        cls,
        times: "pd.Series[pd.Timestamp]",
        since: date | None = None,
        until: pd.Timestamp | None = None,
    ) -> Self:
        """Find the feed's span. With no `until`, it ends with the last plausible time."""
        now = pd.Timestamp.now()
        # A day's grace, for a hospital in another time zone.
        latest = max(now, until or now) + DAY
        times = times[times.between(EARLIEST_DATE, latest)]
        if times.empty:
            start = _monday(until := until or now)
        else:
            weeks, counts = np.unique(of_films := weeks_of(times), return_counts=True)
            first = _first_week(weeks, counts)
            start = pd.Timestamp(mondays_of(weeks)[first])
            if until is None:
                latest = until = times[of_films <= _last_week(weeks[first:], counts[first:])].max()
        asked = start if since is None else _monday(pd.Timestamp(since) + WEEK - DAY)
        return cls(start, max(start, asked), until, latest)

    @property
    def end(self) -> pd.Timestamp:
        """The Monday after the last whole week."""
        return _monday(self.until)

    @property
    def weeks(self) -> IntArray:
        """Every whole week, whether or not it has a film."""
        return np.arange(*weeks_of(pd.Series([self.start, self.end])))

    def believes(self, times: "pd.Series[pd.Timestamp]") -> "pd.Series[bool]":
        return times.between(self.start, self.latest)


def _monday(time: pd.Timestamp) -> pd.Timestamp:
    return time.normalize() - time.weekday() * DAY


def _first_week(weeks: IntArray, counts: IntArray) -> int:
    """Find where the unbroken run of weeks starts that holds the first one with a real load."""
    loaded = np.flatnonzero(counts >= min(FEWEST_FILMS_IN_A_RUN, counts.max() / 5))
    first = int(loaded[np.append(np.diff(weeks[loaded]) < DUMMY_WEEKS, True).argmax()])
    while first and weeks[first - 1] == weeks[first] - 1:
        first -= 1
    return first


def _last_week(weeks: IntArray, counts: IntArray) -> int:
    run = np.append(0, np.diff(weeks) > STRAY_WEEKS).cumsum()
    sizes = np.bincount(run, counts)
    return int(weeks[(sizes >= min(FEWEST_FILMS_IN_A_RUN, sizes.max()))[run]].max())


@dataclass(frozen=True)
class Silence:
    """Whole days in a row with no film."""

    since: pd.Timestamp
    raised: pd.Timestamp
    days: int
    allowed: int
    ongoing: bool


def silences(times: "pd.Series[pd.Timestamp]", period: Period) -> Iterator[Silence]:
    """Find the gaps in a feed that no holiday explains. They need not wait for a week to end."""
    days = pd.DatetimeIndex(times[times <= period.until].dt.normalize().unique()).sort_values()
    if days.empty:
        return
    gaps = np.diff((days - days[0]).days, append=(period.until - days[0]).days) - 1
    usual = int(np.median(gaps[:-1])) if len(days) > 1 else 0
    limit = int(np.clip(2 * usual + 1, SILENT_DAYS, SILENT_DAYS_OF_A_WEEKLY_FEED))
    for last_day, gap in zip(days[gaps >= limit], gaps[gaps >= limit], strict=True):
        since, ongoing = last_day + DAY, last_day == days[-1]
        if ongoing or since + gap * DAY > period.since:
            yield Silence(since, since + limit * DAY, gap, limit - 1, ongoing)


@dataclass(frozen=True)
class FilmCount:
    """The films of each week of a period, from everywhere or from one site."""

    where: str
    films: FloatArray
    patients: FloatArray
    usual: FloatArray
    """What the weeks before each one lead us to expect. NaN until there have been two."""
    episodes: list[Episode]

    @property
    def signal(self) -> str:
        return f"{FILM_COUNT}, {self.where}" if self.where else FILM_COUNT


def film_counts(
    reference: Stream, recent: Stream, period: Period, budget: float
) -> Iterator[FilmCount]:
    """Look for a starved feed, overall and at each site. Each has half of the budget."""
    weeks, first_week = period.weeks, (period.since - period.start) // WEEK
    streams = [(recent, weeks_of(recent.table["time"]) - weeks[0], len(weeks))]
    if reference.timed:
        own = weeks_of(reference.table["time"])
        streams.insert(0, (reference, own - own.min(), int(np.ptp(own)) + 1))

    def count(site: str | None, where: str, budget: float) -> FilmCount:
        tallies = [_tally(*stream, site) for stream in streams]
        # A silent run's first and last weeks are seldom whole.
        earlier = tallies[0][:, 1:-1] if reference.timed else np.empty((2, 0))
        # With a new silent run and `since`, a feed that has shrunk for good starts afresh.
        skipped = first_week if reference.timed else 0
        usual = np.full(tallies[-1].shape, np.nan)
        usual[:, skipped:] = _usual(np.hstack([earlier, tallies[-1][:, skipped:]]))[
            :, earlier.shape[1] :
        ]
        # Nor is the feed's own first week.
        episodes = _starved(tallies[-1], usual, max(first_week, 1), budget)
        return FilmCount(where, tallies[-1][0], tallies[-1][1], usual[0], list(episodes))

    yield count(None, "", budget / 2)
    sites = {
        site: stream.spelled("site", site)
        for stream, _, _ in streams[::-1]
        if "site" in stream.groups
        for site in stream.large_groups("site", most=MOST_SITES)
        if site != NOT_STATED
    }
    if len(sites) > 1 and "site" in recent.groups:
        for site, name in sites.items():
            yield count(site, f"site: {name}", budget / 2 / MOST_SITES)


def _tally(stream: Stream, weeks: IntArray, size: int, site: str | None) -> FloatArray:
    """Count each week's films and patients. A site's are unknown in a week that names no sites."""
    chosen, unknown = np.ones(len(weeks), bool), np.zeros(size, bool)
    if site is not None:
        if (sites := stream.groups.get("site")) is None:
            return np.full((2, size), np.nan)
        chosen, named = np.asarray(sites == site), np.bincount(weeks, sites.codes >= 0, size)
        unknown = (named == 0) & (np.bincount(weeks, minlength=size) > 0)
    of_visits = np.unique(stream.patients[chosen] * size + weeks[chosen]) % size
    counts = [np.bincount(values, minlength=size) for values in (weeks[chosen], of_visits)]
    return np.where(unknown, np.nan, counts)


def _usual(counts: FloatArray) -> FloatArray:
    """Give the highest median of eight weeks so far, so that a slow decline cannot become usual."""
    weekly = pd.DataFrame(counts.T)
    early = weekly.expanding(2).quantile(0.5, "lower")
    return weekly.rolling(USUAL_WEEKS).median().cummax().ffill().fillna(early).shift().to_numpy().T


def _starved(
    counts: FloatArray, usual: FloatArray, first_week: int, budget: float
) -> Iterator[Episode]:
    """Find the windows with few films, and fewer patients than chance and holidays leave."""
    stop = np.arange(1, counts.shape[1] + 1)[:, None]
    start = (stop - COUNT_WINDOWS).clip(0)

    def in_windows(values: FloatArray) -> FloatArray:
        known = np.where(np.isnan(counts + usual), 0, values)
        totals = np.pad(known.cumsum(axis=1), ((0, 0), (1, 0)))
        return totals[:, stop] - totals[:, start]

    (films, patients), (usual_films, usual_patients) = in_windows(counts), in_windows(usual)
    is_whole = in_windows(np.ones(counts.shape))[0] == COUNT_WINDOWS
    chance = special.pdtr(patients, HOLIDAYS * usual_patients)
    is_starved = is_whole & (films < STARVED * usual_films)
    is_starved &= chance < budget / WEEKS_IN_A_YEAR / len(COUNT_WINDOWS)

    def is_back(since: int) -> BoolArray:
        # A small site can have one good week by chance.
        is_clear = special.pdtrc(patients - 1, STARVED[-1] * usual_patients) < 0.01
        return is_whole & is_clear & (films >= RECOVERED * usual_films)

    return find_episodes(2.0 * is_starved, start, first_week, is_back)
