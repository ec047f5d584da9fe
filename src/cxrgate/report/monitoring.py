"""A monitoring report as sentences, and as one page with a chart for each signal."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cxrgate.data.sheets import write_sheet
from cxrgate.monitoring.watch import MonitoringReport
from cxrgate.pages import write_page

PAGE, WEEKS = "monitor.html", "weeks.csv"
WIDTH, HEIGHT = 216, 72
TOPICS = {
    "Scores": "The typical score. For probabilities, it is averaged on the logit scale.",
    "Calls": "The share of films called positive, or else that score in the reference's top tenth.",
    "Films": "The share of films that were refused, were unfamiliar, or had each tag.",
    "Labels": "Accuracy on the films whose labels have come. A week has few, so it is noisy.",
}


@dataclass(frozen=True)
class TrendChart:
    """Lengths are in the picture's own units, from its top left."""

    signal: str
    line: str
    band: str
    top: str
    bottom: str
    first: pd.Timestamp
    last: pd.Timestamp
    alarm: tuple[float, float] | None


def save_report(report: MonitoringReport, folder: Path, subject: str) -> list[str]:
    """Write the page and the tables, and give the lines to print."""
    write_sheet(report.alarms, folder / "alarms.csv")
    write_sheet(report.weeks, folder / WEEKS)
    alarms = {str(alarm["signal"]): alarm for alarm in report.alarms.to_dict("records")}
    charts: dict[str, list[TrendChart]] = {topic: [] for topic in TOPICS}
    for name, weeks in report.weeks.groupby("signal", sort=False):
        chart = _chart(weeks, alarms.get(str(name)), is_share=name in report.shares)
        charts[weeks["topic"].iloc[0]].append(chart)
    sentences = {name: describe(alarm, name in report.shares) for name, alarm in alarms.items()}
    facts = {"report": report, "subject": subject, "headline": headline(report), "topics": TOPICS}
    facts |= {"sentences": sentences, "charts": charts, "width": WIDTH, "height": HEIGHT}
    write_page("cxrgate.report", PAGE, folder / PAGE, facts | {"scope": _scope(report)})
    return [
        f"{headline(report)}. {_scope(report)}",
        *(f"  {name} {sentence}" for name, sentence in sentences.items()),
        *report.notes,
        f"The charts are in {folder / PAGE}.",
    ]


def headline(report: MonitoringReport) -> str:
    if report.since is None:
        return "Nothing judged yet"
    return {0: "No alarm", 1: "1 alarm"}.get(len(report.alarms), f"{len(report.alarms)} alarms")


def describe(alarm: dict[Any, Any], is_share: bool) -> str:
    before, after = (_figure(alarm[side], is_share) for side in ("reference", "recent"))
    verb = "rose" if alarm["recent"] > alarm["reference"] else "fell"
    where = f", most in {alarm['where']}" if alarm["where"] else ""
    return (
        f"{verb} from {before} to {after} since about {alarm['since']:%Y-%m-%d}{where}. "
        f"It passed its limit on {alarm['time']:%Y-%m-%d}, and "
        + ("is still past it." if alarm["ongoing"] else "is now within it.")
    )


def _scope(report: MonitoringReport) -> str:
    waiting = f"{report.waiting:,} films wait for their week to end."
    weeks = report.weeks["week"]
    if report.since is None:
        return (
            waiting if weeks.empty else f"Every whole week starts before the day given. {waiting}"
        )
    return (
        f"{report.films:,} films, from {report.since:%Y-%m-%d} to "
        f"{weeks.max() + pd.Timedelta(days=6):%Y-%m-%d}, were compared with a reference of "
        f"{report.reference_patients:,} patients. {waiting}"
    )


def _figure(value: float, is_share: bool) -> str:
    return f"{value:.1%}" if is_share else f"{value:.3g}"


def _chart(weeks: pd.DataFrame, alarm: dict[Any, Any] | None, *, is_share: bool) -> TrendChart:
    first, last = weeks["week"].iloc[[0, -1]]
    known = weeks.dropna(subset="value")
    values = known[["value", "reference_low", "reference_high"]].to_numpy()
    # From zero, so that noise does not fill the chart.
    bottom, top = min(values.min(), 0), max(values.max(), 0.01 if is_share else 0)

    def across(time: Any) -> Any:
        return WIDTH * (time - first) / max(last - first, pd.Timedelta(days=7))

    xs, ys = across(known["week"]).to_numpy(), HEIGHT * (top - values) / (top - bottom or 1)
    outline = np.append(xs, xs[::-1]), np.append(ys[:, 1], ys[::-1, 2])
    return TrendChart(
        weeks["signal"].iloc[0],
        _points(xs, ys[:, 0]),
        _points(*outline),
        _figure(top, is_share),
        _figure(bottom, is_share),
        first,
        last,
        (across(alarm["since"]), min(across(alarm["time"]), WIDTH)) if alarm else None,
    )


def _points(xs: Any, ys: Any) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
