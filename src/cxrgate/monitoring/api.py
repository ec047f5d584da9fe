"""`cxrgate.monitor`: compare a model's recent predictions with a reference."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import cast

import pandas as pd
from filelock import FileLock
from pydantic import FiniteFloat

from cxrgate.data.findings import canonical_name, canonical_names
from cxrgate.data.inputs import Layout, Words
from cxrgate.data.settings import parse_as
from cxrgate.data.sheets import Table, TableSource, table_source
from cxrgate.data.tables import load_table, save_table
from cxrgate.errors import InputError, suggest
from cxrgate.monitoring.films import SCORE, TAG, TAGS, Films, each_film_once, scored_by
from cxrgate.monitoring.watch import MonitoringReport, watch

type Tables = Table | Iterable[Table]


def monitor(
    reference: Tables,
    recent: Tables,
    *,
    findings: Iterable[str] | None = None,
    thresholds: Mapping[str, float] | None = None,
    tags: Iterable[str] | None = None,
    labels: Table | None = None,
    reference_labels: Table | None = None,
    label_words: Words | None = None,
    budget: float = 0.05,
    since: date | str | None = None,
    versions: Iterable[str] | None = None,
    history: str | PathLike[str] | None = None,
) -> MonitoringReport:
    """Look for changes in a model's scores, calls, refusals, films and accuracy, week by week.

    A table has `image_id`, `patient_id`, a score for each finding and any tags, long or wide. It
    may also be a folder that `cxrgate predict` wrote. A film with an empty score was refused.

    Args:
        reference: One table or several, of films on which all was well. Give them a `time` if
            they are a silent run at the site.
        recent: One table or several, with a `time`. A film that comes twice is counted once.
        findings: The findings to watch. By default, all those of a long reference.
        thresholds: The score from which each finding is called, unless the reference says.
        tags: The columns whose mix is watched. By default: view, manufacturer and site.
        labels: The truth so far about the recent films. Those whose `label_source` starts with
            "model" were read from reports, and are compared only with others of their kind.
        reference_labels: The truth about the reference's films.
        label_words: What other words for labels mean, such as {"present": 1, "unsure": None}.
        budget: The chance of any alarm in a year in which nothing changes.
        since: Judge only the weeks that start on or after this day, as after a fault was mended.
        versions: Pass over the recent films whose `model_version` is any other.
        history: A Parquet file that keeps the films and their labels from one call to the next.

    Returns:
        An object with these attributes:

        - `alarms`: a row for each signal that has passed its limit. It has the `time` of the film
          with which it first did, the `signal`, `since` when it had moved, its value in the
          `reference` and in the `recent` films, `where` if one group stands out, and whether the
          alarm is `ongoing`.
        - `weeks`: each signal's value in each week, beside the reference's.
        - `notes`: sentences on what was not watched.
        - `films` and `waiting`: how many were judged, and how many are in the unfinished week.

    Raises:
        InputError: A table is faulty, or the reference has too few patients to keep the budget.

    Examples:
        >>> ids = [f"film-{number}" for number in range(2000)]
        >>> films = pd.DataFrame({"image_id": ids, "patient_id": ids})
        >>> films["effusion"] = np.random.default_rng(0).beta(1, 6, 2000)
        >>> recent = films[1000:].assign(time=pd.date_range("2026-03-02", periods=1000, freq="h"))
        >>> cxrgate.monitor(films[:1000], recent, findings=["effusion"]).alarms.empty
        True
        >>> recent.loc[recent["time"] >= "2026-03-23", "effusion"] += 0.05
        >>> alarms = cxrgate.monitor(films[:1000], recent, findings=["effusion"]).alarms
        >>> alarms.loc[0, ["signal", "since"]].tolist()
        ['effusion score', Timestamp('2026-03-23 00:00:00')]
    """
    watched = list(TAGS) if tags is None else canonical_names(tags)
    words = Layout.of(words=label_words)
    versions = [versions] if isinstance(versions, str) else list(versions or ())
    day = parse_as(date | None, since, origin="`since`")

    before = Films.read(
        _sources(reference, "reference"), canonical_names(findings), watched, needs_time=False
    )
    before = _with_thresholds(before, thresholds or {})
    if tags is not None and (absent := set(watched) - set(before.named(TAG))):
        raise InputError(f'The reference has no column "{min(absent)}". Check `tags`.')
    if reference_labels is not None:
        before = before.with_labels(table_source(reference_labels, "reference_labels"), words)
    after = Films.read(
        _sources(recent, "recent"), before.named(SCORE), watched, needs_time=True, versions=versions
    )

    kept = None if history is None else Path(history).expanduser()
    with FileLock(kept.with_name(f".{kept.name}.lock")) if kept else nullcontext():
        earlier = load_table(kept) if kept and kept.exists() else after.table[:0]
        if len(own := scored_by(earlier, versions)):
            _refuse_other_findings(own, before.named(SCORE), kept)
            after = replace(after, table=each_film_once([own, after.table]))
        if labels is not None:
            after = after.with_labels(table_source(labels, "labels"), words)
        report = watch(before, after, budget=budget, since=day)
        if kept:
            save_table(pd.concat([earlier.drop(own.index), after.table]), kept)
    return report


def _sources(given: Tables, name: str) -> list[TableSource]:
    several = isinstance(given, Iterable) and not isinstance(given, pd.DataFrame | str)
    if not (tables := list(cast("Iterable[Table]", given)) if several else [cast("Table", given)]):
        raise InputError(f"`{name}` is empty. Give at least one table.")
    return [table_source(table, name) for table in tables]


def _refuse_other_findings(earlier: pd.DataFrame, findings: list[str], kept: Path | None) -> None:
    """A film that was kept without one of the scores would later count as refused."""
    scored = Films(earlier.dropna(axis="columns", how="all"), {}).named(SCORE)
    if scored and set(scored) != set(findings):
        raise InputError(
            f"The films so far, in {kept}, were kept with scores for {', '.join(scored)}.\n"
            f"To watch {', '.join(findings)}, start in a new folder and give all the tables again."
        )


def _with_thresholds(films: Films, given: Mapping[str, float]) -> Films:
    stated = parse_as(dict[str, FiniteFloat], dict(given), origin="`thresholds`")
    stated = {canonical_name(finding): value for finding, value in stated.items()}
    for name in stated.keys() - set(findings := films.named(SCORE)):
        raise InputError(
            f'`thresholds` names "{name}", which is not watched. {suggest(name, findings)}'
        )
    return replace(films, thresholds={**films.thresholds, **stated})
