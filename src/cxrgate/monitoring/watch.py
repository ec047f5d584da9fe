"""Scan every signal, and report each episode: what moved, which way, since when and where."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from cxrgate.data.tables import Schema, conform
from cxrgate.errors import InputError
from cxrgate.imaging.faults import SET_ASIDE
from cxrgate.monitoring import feed
from cxrgate.monitoring.feed import DAY, TIME, WEEK, FilmCount, Period, mondays_of, weeks_of
from cxrgate.monitoring.films import SCORE, TAG, TWICE, Films, identities
from cxrgate.monitoring.labels import in_chosen_weeks
from cxrgate.monitoring.scan import FEWEST_PATIENTS_IN_A_WINDOW, Scan, scan
from cxrgate.monitoring.signals import (
    FEWEST_PATIENTS_WITH_A_LABEL,
    LABEL_KINDS,
    Signal,
    Stream,
    place_of_change,
    signals_of,
)
from cxrgate.stats.estimates import IntArray

FEWEST_REFERENCE_PATIENTS = 200
FEWEST_FILES_IN_AN_OUTAGE = 20
# A silent run in which this share of the films has a date does without the others.
DATED_SHARE = 0.9
MOST_UNDATED = 0.25
FEED_PART_OF_BUDGET = 0.1
ALARMS: Schema = (
    {"time": TIME, "signal": "str", "since": TIME, "reference": "float64", "recent": "float64"}
    | {"where": "str", "ongoing": "bool", "direction": "str", "ended": TIME}
    | {"latest": "float64", "latest_week": TIME, "topic": "str"}
)
WEEKS: Schema = {"topic": "str", "signal": "str", "week": TIME} | dict.fromkeys(
    ["patients", "value", "reference_low", "reference_high"], "float64"
)


@dataclass(frozen=True)
class MonitoringReport:
    """What `cxrgate.monitor` found."""

    alarms: pd.DataFrame
    weeks: pd.DataFrame
    notes: Sequence[str]
    """What was not watched, and why."""
    watched: Mapping[str, pd.Timestamp]
    """Each signal that had enough films to be judged, and the last day that it covers."""
    shares: frozenset[str]
    """The signals whose values are shares of patients."""
    versions: frozenset[str]
    """The model versions that the recent films name."""
    budget: float
    reference_patients: int
    period: Period
    films: int
    """Those of the whole weeks that could raise an alarm."""
    waiting: int
    """Those after the last whole week."""
    undated: int
    """Those whose date is missing or cannot be believed."""
    scores_judged: bool
    """Whether there were enough films, in whole weeks, to compare any scores."""
    labels_set_aside: int
    """The labels that were not judged, since the scores seem to have chosen them."""

    @property
    def many_undated(self) -> bool:
        """Whether so many films were left out that the rest cannot speak for the feed."""
        return self.undated > MOST_UNDATED * (self.undated + self.films + self.waiting)

    @property
    def all_clear(self) -> bool:
        """Whether what was given has been judged, and raised no alarm."""
        is_judged = self.scores_judged and not (self.labels_set_aside or self.many_undated)
        return is_judged and self.alarms.empty


@dataclass
class _Found:
    """The parts of a report, as they are gathered."""

    alarms: list[dict[str, Any]] = field(default_factory=list)
    weeks: list[Sequence[Any]] = field(default_factory=list)
    """For each signal, its columns of the table of weeks."""
    watched: dict[str, pd.Timestamp] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def watch(
    reference: Films,
    recent: Films,
    *,
    budget: float,
    since: date | None = None,
    until: pd.Timestamp | None = None,
) -> MonitoringReport:
    """Judge the whole weeks that end by `until`, and any silence up to it."""
    if not 0 < budget < 1:
        raise InputError(f"`budget` is {budget}. Give a chance between 0 and 1, such as 0.05.")
    before, found = reference_stream(reference), _Found()
    if before.timed:
        known, own = (
            pd.MultiIndex.from_frame(identities(films.table)) for films in (reference, recent)
        )
        recent = recent.where(pd.Series(~own.isin(known)))
    period = Period.of(recent.table["time"], since, until)
    is_dated = period.believes(recent.table["time"])
    recent = recent.where(is_dated)
    is_routine = _routine_files(reference, recent)
    recent = recent.where(~is_routine)
    table = recent.where(recent.table["time"] < period.end).table
    calendar, places = np.unique(weeks_of(table["time"]), return_inverse=True)
    after = Stream(table, reference.named(SCORE), places, before.timed)
    after, set_aside = _without_chosen_labels(before, after, reference.thresholds, period, found)

    _watch_feed(before, after, recent, period, FEED_PART_OF_BUDGET * budget, found)
    signals = signals_of(before, reference.thresholds)
    parts = sum(signal.weight * len(signal.directions) for signal in signals)
    for signal in signals if len(calendar) else ():
        own_budget = (1 - FEED_PART_OF_BUDGET) * budget * signal.weight / parts / signal.looks
        _watch_signal(signal, before, after, calendar, period, own_budget, found)

    scores_judged = any(f"{finding} score" in found.watched for finding in after.findings)
    if routine := is_routine.sum():
        found.notes.append(
            f"{routine:,} laterals and other routine files were not counted as refusals."
        )
    columns = map(np.concatenate, zip(*found.weeks, strict=True))
    return MonitoringReport(
        conform(found.alarms, ALARMS).sort_values("time", kind="stable", ignore_index=True),
        conform(pd.DataFrame(dict(zip(WEEKS, columns, strict=False))), WEEKS),
        [
            *_gaps_in_the_tables(reference, recent, signals),
            *(_unjudged(signals, found.watched, table["time"].max()) if scores_judged else ()),
            *found.notes,
        ],
        found.watched,
        frozenset(signal.name for signal in signals if signal.is_share),
        recent.versions,
        budget,
        before.count_patients(~before.unscored),
        period,
        films=int((table["time"] >= period.since).sum()),
        waiting=len(recent.table) - len(table),
        undated=int((~is_dated).sum()),
        scores_judged=scores_judged,
        labels_set_aside=set_aside,
    )


def reference_stream(reference: Films) -> Stream:
    """Divide a reference into weeks, if its times allow it, and check that it is large enough."""
    times, weeks = reference.table["time"], np.zeros(len(reference.table), np.int64)
    is_dated = Period.of(times).believes(times)
    # Times within a week or two say when a batch was scored, not how patients return.
    span = times[is_dated].max() - times[is_dated].min()
    if timed := bool(is_dated.mean() >= DATED_SHARE and span > 2 * WEEK):
        reference = reference.where(is_dated)
        weeks = np.unique(weeks_of(reference.table["time"]), return_inverse=True)[1]
    stream = Stream(reference.table, reference.named(SCORE), weeks, timed)
    patients = stream.count_patients(~stream.unscored) if reference.named(SCORE) else 0
    if patients < FEWEST_REFERENCE_PATIENTS:
        raise InputError(
            f"The reference is too small to keep the false-alarm budget: it has scores for "
            f"{patients:,} patients, and needs {FEWEST_REFERENCE_PATIENTS}.\n"
            "Run the model in silence at the site for longer, and give that run as `reference`."
        )
    return stream


def _routine_files(reference: Films, recent: Films) -> "pd.Series[bool]":
    """Mark the laterals and reports that every inbox holds, unless the reference lists its own.

    A week of nothing else is an outage, as when a scanner starts to send raw images.
    """
    if "reason" in reference.table or "reason" not in recent.table:
        return pd.Series(False, recent.table.index)
    set_aside = recent.table["reason"].isin(SET_ASIDE)
    by_week = set_aside.groupby(weeks_of(recent.table["time"]))
    is_outage = by_week.transform("all") & (by_week.transform("size") >= FEWEST_FILES_IN_AN_OUTAGE)
    return set_aside & ~is_outage


def _without_chosen_labels(
    before: Stream, after: Stream, thresholds: Mapping[str, float], period: Period, found: _Found
) -> tuple[Stream, int]:
    """Drop the labels that the scores seem to have chosen, and count those of the judged weeks."""
    kept, count = {}, 0
    for kind, suffix in LABEL_KINDS.items():
        for finding in Films(after.table, {}).named(kind):
            chosen = in_chosen_weeks(after, kind, finding, before.cuts(finding, thresholds))
            if chosen.any():
                kept[kind + finding] = after.table[kind + finding].mask(chosen)
            times = after.table["time"][chosen]
            if len(times := times[times >= period.since]):
                count += len(times)
                found.notes.append(
                    f"{len(times):,} labels for {finding}{suffix}, from {times.min():%Y-%m-%d} to "
                    f"{times.max():%Y-%m-%d}, were not judged. Their films score unlike the rest, "
                    "as when the model's calls choose what is read. Label a random sample, or "
                    "give each film's weight."
                )
    return (replace(after, table=after.table.assign(**kept)) if kept else after), count


def _watch_feed(
    before: Stream, after: Stream, recent: Films, period: Period, budget: float, found: _Found
) -> None:
    times = recent.table["time"]
    for gap in feed.silences(times, period):
        end = gap.since + gap.days * DAY
        found.alarms.append(
            {"time": gap.raised, "signal": feed.SILENCE, "topic": "Feed", "direction": "rise"}
            | {"since": gap.since, "reference": gap.allowed, "recent": gap.allowed + 1, "where": ""}
            | {"ongoing": gap.ongoing, "ended": None if gap.ongoing else end, "latest": gap.days}
        )
    if (times <= period.until).any():
        found.watched[feed.SILENCE] = period.until.normalize() - DAY
    for finding in recent.named(TWICE):
        is_twice = recent.table[TWICE + finding].notna() & times.between(period.since, period.until)
        if repeats := is_twice.sum():
            first = times[is_twice].min()
            found.alarms.append(
                {"time": first, "signal": f"{finding} scored twice", "topic": "Tables", "where": ""}
                | {"direction": "rise", "since": first.normalize() - first.weekday() * DAY}
                | {"reference": 0, "recent": repeats, "latest": repeats, "ongoing": True}
            )
    if len(after.table):
        for count in feed.film_counts(before, after, period, budget):
            _add_film_count(count, period, found)
        if feed.FILM_COUNT not in found.watched:
            found.notes.append("The number of films is not watched yet: it needs three weeks.")


def _add_film_count(count: FilmCount, period: Period, found: _Found) -> None:
    mondays = mondays_of(period.weeks)
    names = (np.full(len(mondays), name, object) for name in ("Feed", count.signal))
    patients = np.nan_to_num(count.patients)
    found.weeks.append([*names, mondays, patients, count.films, count.usual, count.usual])
    judged = np.flatnonzero(np.isfinite(count.films + count.usual) & (mondays >= period.since))
    if len(judged):
        found.watched[count.signal] = pd.Timestamp(mondays[judged[-1]]) + WEEK - DAY
    for episode in count.episodes:
        weeks = slice(episode.since, episode.raised + 1)
        last = judged[-1] if episode.closed is None else episode.closed
        found.alarms.append(
            {"signal": count.signal, "topic": "Feed", "direction": "fall", "where": count.where}
            | {"time": mondays[episode.raised] + WEEK, "since": mondays[episode.since]}
            | {"reference": count.usual[weeks].mean(), "recent": count.films[weeks].mean()}
            | {"latest": count.films[last], "latest_week": mondays[last]}
            | {"ongoing": episode.back_since is None}
            | {"ended": None if episode.back_since is None else mondays[episode.back_since]}
        )


def _watch_signal(
    signal: Signal,
    before: Stream,
    after: Stream,
    calendar: IntArray,
    period: Period,
    budget: float,
    found: _Found,
) -> None:
    then, now = signal.values(before), signal.values(after)
    if np.isnan(now).all() or np.isnan(then).all():
        return
    windows = scan(
        before.visits.means(then),
        after.visits.means(now),
        calendar,
        budget,
        timed=before.timed,
        is_share=signal.is_share,
        variance_factor=signal.variance_factor,
    )
    mondays, visits = mondays_of(calendar), windows.visits
    first_week = int((mondays < period.since).sum())
    weekly = [
        signal.shown(np.asarray(values)[:, 0])
        for values in (visits.window.mean, visits.low, visits.high)
    ]
    patients = np.nan_to_num(np.asarray(visits.window.size)[:, 0])
    names = (np.full(len(mondays), name, object) for name in (signal.topic, signal.name))
    found.weeks.append([*names, mondays, patients, *weekly])
    last_seen = int(np.flatnonzero(patients)[-1])
    if _could_alarm(signal, windows, first_week):
        found.watched[signal.name] = pd.Timestamp(mondays[last_seen]) + WEEK - DAY

    strongest = windows.strongest
    for sign in signal.directions:
        for episode in windows.episodes(sign, first_week):
            at = episode.raised, episode.length
            inside = (after.weeks >= episode.since) & (after.weeks <= episode.raised)
            last = last_seen if episode.closed is None else episode.closed
            found.alarms.append(
                {
                    "time": after.table["time"][inside].max(),
                    "signal": signal.name,
                    "topic": signal.topic,
                    "direction": "rise" if sign > 0 else "fall",
                    "since": mondays[episode.since],
                    "reference": signal.shown((strongest.high if sign > 0 else strongest.low)[at]),
                    "recent": signal.shown(np.asarray(strongest.window.mean)[at]),
                    "where": place_of_change(signal, before, after, inside, sign),
                    "ongoing": episode.back_since is None,
                    "ended": None if episode.back_since is None else mondays[episode.back_since],
                    "latest": weekly[0][last],
                    "latest_week": mondays[last],
                }
            )


def _could_alarm(signal: Signal, windows: Scan, first_week: int) -> bool:
    fewest = 1 if signal.is_share else FEWEST_PATIENTS_IN_A_WINDOW
    sizes = np.fmax(windows.visits.window.size, windows.strongest.window.size)
    return bool(((sizes >= fewest) & (windows.start >= first_week)).any())


def _gaps_in_the_tables(
    reference: Films, recent: Films, signals: Sequence[Signal]
) -> Iterator[str]:
    """Say what cannot be watched for want of a column, a threshold or labels."""
    names = {signal.tag or signal.name for signal in signals}
    for side, films in {"reference": reference, "recent": recent}.items():
        if nameless := (films.table["patient_id"] == "").sum():
            yield (
                f"{nameless:,} {side} films have no patient_id, and each counts as a patient. "
                "If patients return, false alarms may exceed the budget."
            )
    if lacking := [name for name in reference.named(SCORE) if name not in reference.thresholds]:
        yield (
            f"No threshold is known for {', '.join(lacking)}. The share of scores in the "
            "reference's top tenth is watched in place of calls, and sensitivity is not."
        )
    has_marks = recent.table.get("unfamiliar", pd.Series()).notna().any()
    columns = [*recent.named(TAG), *(["unfamiliar films"] if has_marks else [])]
    if lacking := [name for name in columns if name not in names]:
        yield f"The reference lacks these, so their mix is not watched: {', '.join(lacking)}."
    if "age" not in names | set(columns):
        yield "No ages are watched, so the arrival of children would not show."
    if not any(films.named(kind) for films in (reference, recent) for kind in LABEL_KINDS):
        yield "There are no labels, so AUC and sensitivity are not watched."
    for kind, suffix in LABEL_KINDS.items():
        if lacking := [name for name in recent.named(kind) if f"{name} AUC{suffix}" not in names]:
            yield (
                f"AUC and sensitivity{suffix} are not watched for {', '.join(lacking)}. The "
                f"reference needs {FEWEST_PATIENTS_WITH_A_LABEL} positive and as many negative "
                "patients, labelled in the same way."
            )


def _unjudged(
    signals: Sequence[Signal], watched: Mapping[str, pd.Timestamp], last_film: pd.Timestamp
) -> Iterator[str]:
    """Name the signals that the recent films say too little of, or have stopped speaking of."""
    lapsed: dict[pd.Timestamp | None, dict[str, None]] = {}
    for signal in signals:
        if (day := watched.get(signal.name)) is None or day + DAY <= last_film:
            lapsed.setdefault(day, {})[signal.tag or signal.name] = None
    for day, names in lapsed.items():
        listed = ", ".join(names)
        if day is None:
            yield f"Not watched, since too few recent films say anything of them: {listed}."
        else:
            yield (
                f"Not watched from {day + DAY:%Y-%m-%d} on, as no film says anything of them: "
                f"{listed}."
            )
