"""Scan every signal, and say what moved, since when and where."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.data.tables import Schema, conform
from cxrgate.errors import InputError
from cxrgate.imaging.faults import SET_ASIDE
from cxrgate.monitoring.films import SCORE, TAG, Films, identities
from cxrgate.monitoring.scan import Scan, is_first, limit, scan
from cxrgate.monitoring.signals import (
    FEWEST_PATIENTS_NAMED,
    FEWEST_PATIENTS_WITH_A_LABEL,
    LABEL_KINDS,
    Signal,
    Stream,
    signals_of,
)
from cxrgate.stats.estimates import BoolArray, FloatArray, IntArray

FEWEST_REFERENCE_PATIENTS = 200
FEWEST_FILES_IN_AN_OUTAGE = 20
A_MONDAY, WEEK = np.datetime64("1900-01-01", "us"), np.timedelta64(7, "D")
TIME = "datetime64[us]"
# How many standard errors a group must stand out by, to be named as the place of a change.
STANDS_OUT = 3.5
ALARMS: Schema = {"time": TIME, "signal": "str", "since": TIME} | {
    "reference": "float64",
    "recent": "float64",
    "where": "str",
    "ongoing": "bool",
}
WEEKS: Schema = {"topic": "str", "signal": "str", "week": TIME} | dict.fromkeys(
    ["patients", "value", "reference_low", "reference_high"], "float64"
)


@dataclass(frozen=True)
class MonitoringReport:
    alarms: pd.DataFrame
    weeks: pd.DataFrame
    notes: Sequence[str]
    """What was not watched, and why."""
    shares: frozenset[str]
    """The signals whose values are shares of patients."""
    versions: frozenset[str]
    """The model versions that the recent films name."""
    budget: float
    reference_patients: int
    since: pd.Timestamp | None
    """The start of the first week that could raise an alarm, if there is one."""
    films: int
    """Those of the whole weeks from then on."""
    waiting: int
    """The films of the last week, which is judged once a later film has come."""


def watch(
    reference: Films, recent: Films, *, budget: float, since: date | None = None
) -> MonitoringReport:
    if not 0 < budget < 1:
        raise InputError(f"`budget` is {budget}. Give a chance between 0 and 1, such as 0.05.")
    before = _reference_stream(reference)
    timed = not before.first_visits_only
    if timed:
        known, own = (
            pd.MultiIndex.from_frame(identities(one.table)) for one in (reference, recent)
        )
        recent = recent.where(pd.Series(~own.isin(known)))
    routine = _routine_files(reference, recent)
    recent = recent.where(~routine)
    weeks = _weeks_of(recent.table["time"])
    judged = int((weeks < weeks.max(initial=0)).sum())
    calendar, places = np.unique(weeks[:judged], return_inverse=True)
    table = recent.table.iloc[:judged]
    after = Stream(table, reference.named(SCORE), places, first_visits_only=not timed)
    mondays = A_MONDAY + calendar * WEEK
    first_week = 0 if since is None else (mondays < np.datetime64(since)).sum()

    signals = signals_of(before, reference.thresholds)
    shares_of_budget = sum(signal.weight * len(signal.directions) for signal in signals)
    alarms, series, unseen, lapsed = [], [], [], {}
    for signal in signals if judged else ():
        then, now = signal.values(before), signal.values(after)
        if np.isnan(now).all() or np.isnan(then).all():
            unseen.append(signal.tag or signal.name)
            continue
        last_seen = places[~np.isnan(now)].max()
        if last_seen < len(calendar) - 1 and signal.topic != "Labels":
            lapsed[signal.tag or signal.name] = pd.Timestamp(mondays[last_seen] + WEEK)
        found = scan(
            before.visits.means(then),
            after.visits.means(now),
            calendar,
            timed=timed,
            is_share=signal.is_share,
            variance_factor=signal.variance_factor,
        )
        series.append(_by_week(signal, found, mondays))
        strength = np.max([found.z * sign for sign in signal.directions], axis=0)
        strength[found.start < first_week] = 0
        allowed = limit(budget * signal.weight / shares_of_budget / signal.looks)
        if len(crossings := np.flatnonzero(strength.max(axis=1) > allowed)):
            at = crossings[0], strength[crossings[0]].argmax()
            inside = (places >= found.start[at]) & (places <= at[0])
            alarms.append(
                _alarm(signal, found, at)
                | {
                    "time": table["time"][inside].max(),
                    "since": mondays[found.start[at]],
                    "where": _where(signal, before, after, inside, np.sign(found.z[at])),
                    "ongoing": crossings[-1] == len(calendar) - 1,
                }
            )

    return MonitoringReport(
        conform(alarms, ALARMS).sort_values("time", kind="stable", ignore_index=True),
        _joined(series),
        [*_notes(reference, recent, signals, unseen), *_left_out(after, routine.sum(), lapsed)],
        frozenset(signal.name for signal in signals if signal.is_share),
        _versions_of(recent),
        budget,
        before.count_patients(~before.unscored),
        pd.Timestamp(mondays[first_week]) if first_week < len(mondays) else None,
        int((places >= first_week).sum()),
        len(weeks) - judged,
    )


def _routine_files(reference: Films, recent: Films) -> "pd.Series[bool]":
    """Every inbox holds laterals and reports, and a reference that lists none cannot say how many.

    A week of nothing else is an outage, as when a scanner starts to send raw images.
    """
    if "reason" in reference.table or "reason" not in recent.table:
        return pd.Series(False, recent.table.index)
    set_aside = recent.table["reason"].isin(SET_ASIDE)
    by_week = set_aside.groupby(_weeks_of(recent.table["time"]))
    is_outage = by_week.transform("all") & (by_week.transform("size") >= FEWEST_FILES_IN_AN_OUTAGE)
    return set_aside & ~is_outage


def _versions_of(films: Films) -> frozenset[str]:
    return frozenset(films.table.get("model_version", pd.Series()).dropna().unique())


def _weeks_of(times: "pd.Series[pd.Timestamp]") -> IntArray:
    return (times.to_numpy(TIME) - A_MONDAY) // WEEK


def _reference_stream(reference: Films) -> Stream:
    times, weeks = reference.table["time"], np.zeros(len(reference.table), np.int64)
    # Times within a week or two say when a batch was scored, not how patients return.
    if timed := bool(times.notna().all() and times.max() - times.min() > 2 * WEEK):
        weeks = np.unique(_weeks_of(times), return_inverse=True)[1]
    stream = Stream(reference.table, reference.named(SCORE), weeks, first_visits_only=not timed)
    patients = stream.count_patients(~stream.unscored) if reference.named(SCORE) else 0
    if patients < FEWEST_REFERENCE_PATIENTS:
        raise InputError(
            f"The reference is too small to keep the false-alarm budget: it has scores for "
            f"{patients:,} patients, and needs {FEWEST_REFERENCE_PATIENTS}.\n"
            "Run the model in silence at the site for longer, and give that run as `reference`."
        )
    return stream


def _by_week(signal: Signal, found: Scan, mondays: NDArray[np.datetime64]) -> list[NDArray[Any]]:
    names = (np.full(len(mondays), name, object) for name in (signal.topic, signal.name))
    values = (signal.shown(one[:, 0]) for one in (found.mean, found.low, found.high))
    return [*names, mondays, np.nan_to_num(found.patients[:, 0]), *values]


def _joined(series: Sequence[list[NDArray[Any]]]) -> pd.DataFrame:
    columns = map(np.concatenate, zip(*series, strict=True))
    return conform(pd.DataFrame(dict(zip(WEEKS, columns, strict=False))), WEEKS)


def _alarm(signal: Signal, found: Scan, at: tuple[Any, Any]) -> dict[str, Any]:
    nearest = found.high if found.z[at] > 0 else found.low
    return {
        "signal": signal.name,
        "reference": signal.shown(nearest[at]),
        "recent": signal.shown(found.mean[at]),
    }


def _where(signal: Signal, before: Stream, after: Stream, window: BoolArray, sign: float) -> str:
    """Name the group that moved further than the others, if one clearly did."""
    then, now = signal.values(before), np.where(window, signal.values(after), np.nan)
    everyone, overall = np.ones(len(then), bool), _by_patient(after, now, window)

    def change(old: BoolArray, new: BoolArray) -> tuple[float, float]:
        means = _by_patient(after, now, new), _by_patient(before, then, old)
        if len(means[1]) < FEWEST_PATIENTS_NAMED:
            means = means[0], _by_patient(before, then, everyone)
        if len(means[0]) < FEWEST_PATIENTS_NAMED:
            return 0, np.inf
        return means[0].mean() - means[1].mean(), 1 / len(means[0]) + 1 / len(means[1])

    best, name = STANDS_OUT, ""
    for tag in sorted(after.groups.keys() - {signal.tag}):
        for group in after.large_groups(tag, window):
            new = np.asarray(after.groups[tag] == group)
            old = np.asarray(before.groups[tag] == group) if tag in before.groups else ~everyone
            (inside, error), (outside, other_error) = change(old, new), change(~old, ~new)
            spread = np.sqrt((overall.var() + 1e-9) * (error + other_error))
            if (contrast := sign * (inside - outside) / spread) > best:
                best, name = contrast, f"{tag}: {after.spelled(tag, group)}"
    return name


def _by_patient(films: Stream, values: FloatArray, chosen: BoolArray) -> FloatArray:
    chosen = chosen & ~np.isnan(values)
    patients = films.patients[chosen]
    counts = np.bincount(patients)
    return np.bincount(patients, values[chosen])[counts > 0] / counts[counts > 0]


def _notes(
    reference: Films, recent: Films, signals: Sequence[Signal], unseen: Sequence[str]
) -> Iterator[str]:
    names = {signal.tag or signal.name for signal in signals}
    for side, films in {"reference": reference, "recent": recent}.items():
        if nameless := (films.table["patient_id"] == "").sum():
            yield (
                f"{nameless:,} {side} films have no patient_id, and each counts as a patient. "
                "If patients return, false alarms may exceed the budget."
            )
    if lacking := [one for one in reference.named(SCORE) if one not in reference.thresholds]:
        yield (
            f"No threshold is known for {', '.join(lacking)}. The share of scores in the "
            "reference's top tenth is watched in place of calls, and sensitivity is not."
        )
    marks = (
        ["unfamiliar films"] if recent.table.get("unfamiliar", pd.Series()).notna().any() else []
    )
    if lacking := [name for name in (*recent.named(TAG), *marks) if name not in names]:
        yield f"Not watched, since the reference says nothing of them: {', '.join(lacking)}."
    if unseen:
        listed = ", ".join(dict.fromkeys(unseen))
        yield f"Not watched, since the recent films say nothing of them: {listed}."
    if not any(films.named(kind) for films in (reference, recent) for kind in LABEL_KINDS):
        yield "There are no labels, so AUC and sensitivity are not watched."
    for kind, suffix in LABEL_KINDS.items():
        if lacking := [one for one in recent.named(kind) if f"{one} AUC{suffix}" not in names]:
            yield (
                f"AUC and sensitivity{suffix} are not watched for {', '.join(lacking)}. The "
                f"reference needs {FEWEST_PATIENTS_WITH_A_LABEL} positive and as many negative "
                "patients, labelled in the same way."
            )
    if (versions := len(_versions_of(recent))) > 1:
        yield f"The recent films were scored by {versions} versions of the model."


def _left_out(recent: Stream, routine: int, lapsed: Mapping[str, pd.Timestamp]) -> Iterator[str]:
    if routine:
        yield f"{routine:,} laterals and other routine files were not counted as refusals."
    later_visits = ~is_first(recent.visits.patient)[recent.visits.of_film]
    if recent.first_visits_only and later_visits.any():
        yield (
            f"{later_visits.sum():,} films are from patients' later visits, and do not count. They "
            "would if every film of the reference had a time, over more than two weeks."
        )
    for day in sorted(set(lapsed.values())):
        names = ", ".join(name for name in lapsed if lapsed[name] == day)
        yield f"Not watched from {day:%Y-%m-%d} on, as no film says anything of them: {names}."
