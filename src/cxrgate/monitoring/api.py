"""`cxrgate.monitor`: compare a model's recent predictions with a reference."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Annotated, cast

import pandas as pd
from filelock import FileLock
from pydantic import Field, FiniteFloat

from cxrgate.data.findings import canonical_name, canonical_names
from cxrgate.data.inputs import Columns, Layout, Words
from cxrgate.data.settings import parse_as
from cxrgate.data.sheets import Table, TableSource, table_source
from cxrgate.data.tables import load_table, save_table
from cxrgate.errors import InputError, suggest
from cxrgate.monitoring.films import (
    EARLIEST_DATE,
    SCORE,
    TAG,
    TAGS,
    TWICE,
    Films,
    each_film_once,
    one_threshold_each,
    refuse_several_versions,
    scored_by,
)
from cxrgate.monitoring.labels import in_chosen_weeks, labels_for, with_labels
from cxrgate.monitoring.signals import FEWEST_PATIENTS_WITH_A_LABEL, LABEL_KINDS
from cxrgate.monitoring.watch import MonitoringReport, reference_stream, watch

type Tables = Table | Iterable[Table]
Day = Annotated[date, Field(ge=EARLIEST_DATE.date(), lt=date(2200, 1, 1))]


def monitor(
    reference: Tables,
    recent: Tables,
    *,
    findings: Iterable[str] | None = None,
    thresholds: Mapping[str, float] | None = None,
    tags: Iterable[str] | None = None,
    labels: Table | None = None,
    reference_labels: Table | None = None,
    columns: Columns | None = None,
    label_words: Words | None = None,
    budget: float = 0.05,
    since: date | str | None = None,
    until: date | str | None = None,
    versions: Iterable[str] | None = None,
    history: str | PathLike[str] | None = None,
) -> MonitoringReport:
    """Look for changes in a model's feed, films, scores, calls and accuracy, week by week.

    A table has `image_id`, `patient_id`, a score for each finding and any tags, long or wide. It
    may also be a folder that `cxrgate predict` wrote. A film with an empty score was refused.

    Args:
        reference: One table or several, of films on which all was well. Give them a `time` if
            they are a silent run at the site.
        recent: One table or several, with a `time`. A film that comes twice is counted once.
        findings: The findings to watch. By default, all those of a long reference.
        thresholds: The score from which each finding is called, unless the reference says.
        tags: The columns whose mix is watched. By default: view, manufacturer, site and age.
        labels: The truth so far about the recent films. Those whose `label_source` starts with
            "model" were read from reports, and are compared only with others of their kind. A
            `weight` says how many films each stands for.
        reference_labels: The truth about the reference's films.
        columns: Your headings for our columns and findings, such as {"time": "Study date"}.
        label_words: What other words for labels mean, such as {"present": 1, "unsure": None}.
        budget: The chance of any alarm in a year in which nothing changes.
        since: Judge only the weeks that start on or after this day, as after a fault was mended.
        until: The last day to judge, or a time. By default, the last plausible time of a film.
            Give today's, or a feed that has died will not show.
        versions: The `model_version` to watch, under each of its names. Other rows are left out.
        history: A Parquet file that keeps the films and their labels from one call to the next.

    Returns:
        An object with these attributes:

        - `alarms`: a row for each episode in which a signal was past its limit. It has the `time`
          at which it passed, the `signal`, its `direction`, `since` when it had moved, its value in
          the `reference`, in the `recent` films and in the `latest` week, `where` if one group
          stands out, and whether it is `ongoing`.
        - `all_clear`: whether the scores and any labels were judged, and raised no alarm.
        - `weeks`: each signal's value in each week, beside the reference's.
        - `watched`: each signal that was judged, and the last day that it covers.
        - `notes`: sentences on what was not watched.
        - `films`, `waiting` and `undated`: how many were judged, how many are after the last whole
          week, and how many have no plausible date.

    Raises:
        InputError: A table is faulty, the tables mix versions of a model, or the reference has too
            few patients to keep the budget or to judge the labels by.

    Examples:
        >>> ids = [f"film-{number}" for number in range(2000)]
        >>> films = pd.DataFrame({"image_id": ids, "patient_id": ids})
        >>> films["effusion"] = np.random.default_rng(0).beta(1, 6, 2000)
        >>> recent = films[1000:].assign(time=pd.date_range("2025-03-03", periods=1000, freq="h"))
        >>> cxrgate.monitor(films[:1000], recent, findings=["effusion"]).alarms.empty
        True
        >>> recent.loc[recent["time"] >= "2025-03-24", "effusion"] += 0.05
        >>> alarms = cxrgate.monitor(films[:1000], recent, findings=["effusion"]).alarms
        >>> alarms.loc[0, ["signal", "since"]].tolist()
        ['effusion score', Timestamp('2025-03-24 00:00:00')]
    """
    watched = list(TAGS) if tags is None else canonical_names(tags)
    layout = Layout.of(columns, label_words)
    versions = [versions] if isinstance(versions, str) else list(versions or ())
    first_day = parse_as(Day | None, since, origin="`since`")
    read = partial(Films.read, tags=watched, layout=layout, versions=versions)

    before = read(_sources(reference, "reference"), canonical_names(findings), needs_time=False)
    _check_reference(before, watched if tags is not None else [], versions)
    after = read(_sources(recent, "recent"), before.named(SCORE), needs_time=True)
    if reference_labels is not None:
        source = table_source(reference_labels, "reference_labels")
        before = with_labels(before, labels_for(before, source, layout))

    kept = None if history is None else Path(history).expanduser()
    with FileLock(kept.with_name(f".{kept.name}.lock")) if kept else nullcontext():
        earlier = load_table(kept) if kept and kept.exists() else after.table[:0]
        if not {"film", "time"} <= set(earlier):
            raise InputError(f"{kept} is not the monitor's own. Move it, or use another folder.")
        own = scored_by(earlier, versions)
        refuse_several_versions([before.table, own, after.table], versions)
        before = _with_thresholds(before, after, thresholds or {})
        if len(own):
            _refuse_other_findings(own, before.named(SCORE), kept)
            after = replace(after, table=each_film_once([own, after.table]))
        if labels is not None:
            given = labels_for(after, table_source(labels, "labels"), layout)
            _refuse_labels_with_no_reference(list(given), before)
            after = with_labels(after, given)
        layout.refuse_unused()
        report = watch(before, after, budget=budget, since=first_day, until=_end_of(until))
        if kept:
            save_table(pd.concat([earlier.drop(own.index), after.table]), kept)
    return report


def _end_of(until: date | str | None) -> pd.Timestamp | None:
    """Give the last instant that is judged: a time as it is, and a day's end."""
    if isinstance(until, datetime):
        return pd.Timestamp(until).tz_localize(None)
    day = parse_as(Day | None, until, origin="`until`")
    return None if day is None else pd.Timestamp(day) + pd.Timedelta(days=1)


def _check_reference(reference: Films, tags: Iterable[str], versions: Sequence[str]) -> None:
    if versions and reference.table.empty:
        raise InputError(
            f"No film of the reference was scored by {' or '.join(versions)}.\n"
            "Give a reference that it scored. If the model has two names, give both as `versions`."
        )
    if absent := set(tags) - set(reference.named(TAG)):
        raise InputError(f'The reference has no column "{min(absent)}". Check `tags`.')
    for finding in reference.named(TWICE):
        twice = reference.table.loc[reference.table[TWICE + finding].notna(), "image_id"]
        raise InputError(
            f"The reference has two different scores for {finding} on {len(twice):,} films, such "
            f'as "{twice.iloc[0]}".\nKeep one score for each film and finding.'
        )


def _refuse_labels_with_no_reference(columns: Sequence[Hashable], reference: Films) -> None:
    """Refuse labels that could never be judged, lest their silence be taken for good news."""
    stream, lacking = reference_stream(reference), []
    for kind, suffix in LABEL_KINDS.items():
        for finding in (name for name in stream.findings if kind + name in columns):
            positives, negatives = stream.count_labelled(kind + finding)
            cuts = stream.cuts(finding, reference.thresholds)
            if min(positives, negatives) < FEWEST_PATIENTS_WITH_A_LABEL:
                why = f"it has {positives:,} positive and {negatives:,} negative patients"
                lacking.append(f"  {finding}{suffix}: {why}")
            elif stream.timed and in_chosen_weeks(stream, kind, finding, cuts).any():
                lacking.append(f"  {finding}{suffix}: its labelled films score unlike the rest")
    if lacking:
        raise InputError(
            "These labels cannot be compared with the reference:\n" + "\n".join(lacking) + "\n"
            f"Give `reference_labels` for a random sample with {FEWEST_PATIENTS_WITH_A_LABEL} "
            "patients of each kind, labelled in the same way, or leave these out of `labels`."
        )


def _sources(given: Tables, name: str) -> list[TableSource]:
    several = isinstance(given, Iterable) and not isinstance(given, pd.DataFrame | str)
    if not (tables := list(cast("Iterable[Table]", given)) if several else [cast("Table", given)]):
        raise InputError(f"`{name}` is empty. Give at least one table.")
    return [table_source(table, name) for table in tables]


def _refuse_other_findings(earlier: pd.DataFrame, findings: list[str], kept: Path | None) -> None:
    """Refuse a change of findings, after which the earlier films would count as refused."""
    scored = Films(earlier.dropna(axis="columns", how="all"), {}).named(SCORE)
    if scored and set(scored) != set(findings):
        raise InputError(
            f"The films so far, in {kept}, were kept with scores for {', '.join(scored)}.\n"
            f"To watch {', '.join(findings)}, start in a new folder and give all the tables again."
        )


def _with_thresholds(reference: Films, recent: Films, given: Mapping[str, float]) -> Films:
    """Give the reference its thresholds: those that the user gives, or else the tables'."""
    stated = parse_as(dict[str, FiniteFloat], dict(given), origin="`thresholds`")
    stated = {canonical_name(finding): value for finding, value in stated.items()}
    for name in stated.keys() - set(findings := reference.named(SCORE)):
        raise InputError(
            f'`thresholds` names "{name}", which is not watched. {suggest(name, findings)}'
        )
    in_tables = [*reference.thresholds.items(), *recent.thresholds.items()]
    one_threshold_each(pair for pair in in_tables if pair[0] not in stated)
    return replace(reference, thresholds={**reference.thresholds, **stated})
