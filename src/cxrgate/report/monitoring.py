"""A monitoring report as sentences, and as one page with a chart for each signal."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cxrgate.data.receipts import writing_outputs
from cxrgate.data.sheets import write_sheet
from cxrgate.monitoring.feed import DAY, SILENCE, WEEK
from cxrgate.monitoring.watch import MonitoringReport
from cxrgate.pages import write_page

PAGE, ALARMS, WEEKS = "monitor.html", "alarms.csv", "weeks.csv"
WIDTH, HEIGHT = 216, 72
TOPICS = {
    "Feed": "The number of films in each week. The band is what the weeks before made usual.",
    "Scores": "The typical score. For probabilities, it is averaged on the logit scale.",
    "Calls": "The share of films called positive, or else that score in the reference's top tenth.",
    "Films": "The share of films that were refused, were unfamiliar, or had each tag.",
    "Labels": "Accuracy on the films whose labels have come. A week has few, so it is noisy.",
}

type Alarm = Mapping[Hashable, Any]


@dataclass(frozen=True)
class Advice:
    title: str
    step: str


_SCORES = Advice(
    "The scores have moved",
    "Ask what changed then: the model, a scanner's software or the wards that send films. Have a "
    "radiologist read a random sample of the recent films, and give those labels to the monitor.",
)
# By signal or else by topic. An earlier one can cause the later ones, and so names the incident.
ADVICE = {
    "Feed": Advice(
        "Films are missing",
        "Check the routing rule in the PACS, the program that scores the films and the export of "
        "its results. Tell the readers that a film with no result has not been cleared.",
    ),
    "Tables": Advice(
        "Some films have two scores",
        "Only each film's first score was judged. Find out whether the table has a row for each "
        "lesion, names are reused, or the model changed and kept its version.",
    ),
    "refusals": Advice(
        "More films get no score",
        "Read the reasons in rejected.csv or the vendor's log, and open a few of those films.",
    ),
    "Films": Advice(
        "The films have changed",
        "Find the new source, and look at some of its films. If the model did not pass on films "
        "like them, keep them from it until it has been checked on them.",
    ),
    "Labels": Advice(
        "Accuracy has fallen",
        "Have a radiologist confirm the labels of the films that it missed. If they hold, stop "
        "showing the model's results, or roll it back.",
    ),
    "Scores": _SCORES,
    "Calls": _SCORES,
}


@dataclass(frozen=True)
class Incident:
    """Alarms that are likely to have one cause."""

    alarms: list[Alarm]

    @property
    def advice(self) -> Advice:
        keys = {alarm["signal" if alarm["signal"] in ADVICE else "topic"] for alarm in self.alarms}
        return next(advice for key, advice in ADVICE.items() if key in keys)

    @property
    def ongoing(self) -> bool:
        return any(alarm["ongoing"] for alarm in self.alarms)

    @property
    def title(self) -> str:
        since = self.alarms[0]["since"]
        return f"{self.advice.title}, from about {since:%Y-%m-%d}" + " (over)" * (not self.ongoing)

    def takes(self, alarm: Alarm) -> bool:
        """Whether a later alarm began with these, or is more of a shift that they still show."""
        sites = {other["where"] for other in self.alarms if other["where"].startswith("site: ")}
        names_site = alarm["where"].startswith("site: ") and alarm["topic"] != "Feed"
        if names_site and sites and alarm["where"] not in sites:
            return False
        first = self.alarms[0]
        if alarm["since"] <= first["time"] + WEEK and first["since"] <= alarm["time"]:
            return True
        # One shift shows in the findings' scores and calls one after another, over months.
        return any(
            {other["topic"], alarm["topic"]} <= {"Scores", "Calls"}
            and other["direction"] == alarm["direction"]
            and (other["ongoing"] or other["ended"] > alarm["since"])
            for other in self.alarms
        )


@dataclass(frozen=True)
class TrendChart:
    """A signal by week. Lengths are in the picture's own units, from its top left."""

    signal: str
    line: str
    band: str
    top: str
    bottom: str
    episodes: list[tuple[float, float]]


def save_report(report: MonitoringReport, folder: Path, subject: str) -> list[str]:
    """Write the page and the tables, and give the lines to print."""
    charts: dict[str, list[TrendChart]] = {topic: [] for topic in TOPICS}
    for _, weeks in report.weeks.groupby("signal", sort=False):
        if weeks["value"].notna().any():
            charts[weeks["topic"].iloc[0]].append(_chart(report, weeks))
    found = incidents(report)
    facts = {
        "report": report,
        "subject": subject,
        "made": pd.Timestamp.now(),
        "headline": headline(report),
        "scope": _scope(report),
        "incidents": found,
        "describe": lambda alarm: describe(alarm, report),
        "watched": _watched_by_day(report),
        "topics": TOPICS,
        "charts": charts,
        "axis": (report.period.start, report.period.end - DAY),
        "width": WIDTH,
        "height": HEIGHT,
    }
    with writing_outputs("monitor", [folder / name for name in (PAGE, ALARMS, WEEKS)]):
        write_sheet(report.alarms, folder / ALARMS)
        write_sheet(report.weeks, folder / WEEKS)
        write_page("cxrgate.report", PAGE, folder / PAGE, facts)
    lines = [f"{headline(report)}. {_scope(report)}"]
    for incident in found:
        lines.append(f"{incident.title}:")
        lines += [f"  {alarm['signal']} {describe(alarm, report)}" for alarm in incident.alarms]
    return [*lines, *report.notes, f"The charts and what to do next are in {folder / PAGE}."]


def headline(report: MonitoringReport) -> str:
    if count := len(report.alarms):
        counted = "1 alarm" if count == 1 else f"{count} alarms"
        ongoing = report.alarms["ongoing"].sum()
        return counted if ongoing == count else f"{counted}, {ongoing or 'none'} ongoing"
    if not report.scores_judged:
        return "Nothing judged yet"
    if report.many_undated:
        return "Many films not judged"
    return "Labels not judged" if report.labels_set_aside else "No alarm"


def incidents(report: MonitoringReport) -> list[Incident]:
    """Gather the alarms, with the ongoing incidents first and then the newest."""
    found: list[Incident] = []
    for alarm in report.alarms.to_dict("records"):
        if incident := next((earlier for earlier in found[::-1] if earlier.takes(alarm)), None):
            incident.alarms.append(alarm)
        else:
            found.append(Incident([alarm]))
    return sorted(found, key=lambda incident: incident.ongoing)[::-1]


def describe(alarm: Alarm, report: MonitoringReport) -> str:
    """Word an episode, to follow its signal's name."""
    since = f"{alarm['since']:%Y-%m-%d}"
    if alarm["signal"] == SILENCE:
        end = (
            "None has come since" if alarm["ongoing"] else f"One came on {alarm['ended']:%Y-%m-%d}"
        )
        return f"reached {alarm['latest']:,.0f}, starting on {since}. {end}."
    if alarm["topic"] == "Tables":
        return f"with different results, on {alarm['latest']:,.0f} films from {since} on."
    before, after, latest = (
        _figure(alarm[column], alarm["topic"], is_share=alarm["signal"] in report.shares)
        for column in ("reference", "recent", "latest")
    )
    verb = "rose" if alarm["direction"] == "rise" else "fell"
    where = f", most in {alarm['where']}" if alarm["where"] else ""
    change = f"{verb} from {before} to {after}" + (" a week" if alarm["topic"] == "Feed" else where)
    story = f"{change}, from about {since}, and passed its limit on {alarm['time']:%Y-%m-%d}."
    if not alarm["ongoing"]:
        return f"{story} It was back from about {alarm['ended']:%Y-%m-%d}."
    story += f" It was {latest} in the week of {alarm['latest_week']:%Y-%m-%d}"
    if alarm["latest_week"] + WEEK < report.period.end:
        return f"{story}, and nothing is known of it since."
    return f"{story}, and is not shown to be back."


def _scope(report: MonitoringReport) -> str:
    period = report.period
    if report.scores_judged:
        sentences = [
            f"{report.films:,} films, from {period.since:%Y-%m-%d} to {period.end - DAY:%Y-%m-%d}, "
            f"were compared with a reference of {report.reference_patients:,} patients."
        ]
    elif report.films:
        sentences = [f"The whole weeks have {report.films:,} films: too few scores to compare."]
    else:
        sentences = [f"No film is in a whole week that starts on or after {period.since:%Y-%m-%d}."]
    if report.waiting:
        sentences.append(f"{report.waiting:,} films wait for their week to end.")
    if report.undated:
        sentences.append(
            f"{report.undated:,} films were left out, since their date is missing, in the future "
            "or far from all the others."
        )
    return " ".join(sentences)


def _watched_by_day(report: MonitoringReport) -> dict[pd.Timestamp, list[str]]:
    """List what was watched under the last day that it covers, with each tag named once."""
    topics = dict(zip(report.weeks["signal"], report.weeks["topic"], strict=True))
    names: dict[pd.Timestamp, dict[str, None]] = {}
    for signal, day in report.watched.items():
        name = signal.partition(": ")[0]
        if name != signal:
            name = "film count at each site" if topics[signal] == "Feed" else f"mix of {name}"
        names.setdefault(day, {})[name] = None
    return {day: list(names[day]) for day in sorted(names, reverse=True)}


def _figure(value: float, topic: str, *, is_share: bool) -> str:
    if topic == "Feed" or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.1%}" if is_share else f"{value:.3g}"


def _chart(report: MonitoringReport, weeks: pd.DataFrame) -> TrendChart:
    signal, topic = weeks.iloc[0][["signal", "topic"]]
    period, is_share = report.period, signal in report.shares
    values = weeks[["value", "reference_low", "reference_high"]].to_numpy()
    # From zero, so that noise does not fill the chart.
    bottom, top = min(np.nanmin(values), 0), max(np.nanmax(values), 0.01 if is_share else 0)

    def across(time: Any) -> Any:
        return WIDTH * (time - period.start) / (period.end - period.start)

    xs = across(weeks["week"] + WEEK / 2).to_numpy()
    ys = HEIGHT * (top - values) / (top - bottom or 1)
    banded, known = np.isfinite(ys[:, 1:]).all(axis=1), np.isfinite(ys[:, 0])
    outline = np.append(xs[banded], xs[banded][::-1]), np.append(ys[banded, 1], ys[banded, 2][::-1])
    # The line breaks where a week has no value.
    follows = weeks["week"][known].diff() == WEEK
    steps = zip(follows, xs[known], ys[known, 0], strict=True)
    own = report.alarms[report.alarms["signal"] == signal]
    return TrendChart(
        signal,
        " ".join(f"{'L' if joined else 'M'}{x:.1f},{y:.1f}h0" for joined, x, y in steps),
        " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(*outline, strict=True)),
        _figure(top, topic, is_share=is_share),
        _figure(bottom, topic, is_share=is_share),
        list(zip(across(own["since"]), across(own["ended"].fillna(period.end)), strict=True)),
    )
