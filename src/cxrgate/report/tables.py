"""Results and audits as tables for people to read."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cxrgate.audit.figures import FROM_COLUMN, NOTABLE_AUC, PARTS
from cxrgate.gates.verdict import Verdict
from cxrgate.gates.wording import Say
from cxrgate.metrics.names import FIXED_POINT, POINTING_GAME
from cxrgate.metrics.results import BASELINE, Results
from cxrgate.report.text import Printout, TextTable

TITLES = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "brier": "Brier score",
    "wafroc": "wAFROC",
    "wafroc1": "wAFROC1",
    "afroc": "AFROC",
    "pointing_lead": "Pointing game, less one fixed point's",
}


@dataclass(frozen=True)
class MetricTable:
    metric: str
    title: str
    headings: list[str]
    rows: list[list[str]]


def title_of(metric: str) -> str:
    if metric.startswith(BASELINE):
        return "The same, for one fixed box"
    if metric.startswith("sensitivity_at_"):
        rate = metric.removeprefix("sensitivity_at_").removesuffix("fp")
        return f"Lesion sensitivity at {rate} false mark{'' if rate == '1' else 's'} per film"
    return TITLES.get(metric, metric.replace("_", " ").capitalize())


def metric_tables(results: Results, *, reference: str) -> Iterator[MetricTable]:
    """Give a table per cohort and metric, with a row per finding and a column per model."""
    table = pd.concat([results.metrics, results.means])
    is_baseline = table["metric"].str.startswith(BASELINE) | (table["metric"] == FIXED_POINT)
    own, baselines = table[~is_baseline], table[is_baseline]
    for (cohort, metric), rows in own.groupby(["cohort", "metric"], sort=False):
        baseline = FIXED_POINT if metric == POINTING_GAME else f"{BASELINE}{metric}"
        is_its = (baselines["cohort"] == cohort) & (baselines["metric"] == baseline)
        fixed = {row["finding"]: with_interval(row) for row in baselines[is_its].to_dict("records")}
        compared = results.comparisons
        compared = compared[(compared["cohort"] == cohort) & (compared["metric"] == metric)]
        models = list(rows["model"].unique())
        p_values = {model: _p_values(compared, model, reference) for model in models}

        headings = ["Finding", "Positive / negative films"]
        for model in models:
            headings += [model, f"p vs {reference}"] if p_values[model] else [model]
        headings += [HEADINGS.get(baseline, "One fixed box")] if fixed else []
        lines = []
        for finding, figures in rows.groupby("finding", sort=False):
            by_model = {row["model"]: row for row in figures.to_dict("records")}
            line = [str(finding), f"{figures['n_pos'].iloc[0]:,} / {figures['n_neg'].iloc[0]:,}"]
            for model in models:
                line.append(with_interval(by_model[model]) if model in by_model else "")
                if p_values[model]:
                    line.append(_p_text(p_values[model].get(str(finding), math.nan)))
            lines.append([*line, fixed.get(finding, "")] if fixed else line)
        title = f"{title_of(str(metric))} (95% interval), cohort {cohort}"
        yield MetricTable(str(metric), title, headings, lines)


def seed_tables(figures: pd.DataFrame) -> Iterator[MetricTable]:
    """Give a table per cohort and metric, with a column per repeated model and per pair of them."""
    for (cohort, metric), rows in figures.groupby(["cohort", "metric"], sort=False):
        cells: dict[str, dict[str, str]] = {}
        for row in rows.to_dict("records"):
            versus = f"({row['seeds']} seeds)" if pd.isna(row["minus"]) else f"minus {row['minus']}"
            cells.setdefault(f"{row['model']} {versus}", {})[row["finding"]] = with_interval(row)
        lines = [
            [finding, *(column.get(finding, "") for column in cells.values())]
            for finding in rows["finding"].unique()
        ]
        title = f"{title_of(str(metric))} (95% interval, over seeds and patients), cohort {cohort}"
        yield MetricTable(str(metric), title, ["Finding", *cells], lines)


def _p_values(compared: pd.DataFrame, model: str, reference: str) -> dict[str, float]:
    if model == reference:
        return {}
    rows = compared[compared[["model_a", "model_b"]].isin([model, reference]).all(axis="columns")]
    return dict(zip(rows["finding"], rows["p_value"], strict=True))


def with_interval(row: Mapping[Any, Any]) -> str:
    """Format a row's estimate with its interval, or with the reason that it has none."""
    if math.isnan(row["estimate"]):
        return f"({row['reason']})"
    if math.isnan(row["ci_low"]):
        return f"{row['estimate']:.3f} ({row['reason']})"
    return f"{row['estimate']:.3f} ({row['ci_low']:.3f}, {row['ci_high']:.3f})"


def _p_text(p_value: float) -> str:
    if math.isnan(p_value):
        return ""
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


HEADINGS = {
    "auc": "AUC",
    "transplant_share": "Share in a transplant",
    "pointing_game": "Pointing game",
    "fixed_point": "One fixed point",
}
CUES = {f"auc_from_{part}": part.replace("_", " ") for part in PARTS}


def audit_printout(figures: pd.DataFrame) -> Printout:
    """Lay out a model's audit as a table, with a line for each shortcut that was found."""
    metrics = [metric for metric in HEADINGS if metric in set(figures["metric"])]
    rows = []
    for finding, own in figures.groupby("finding", sort=False):
        cells = {row["metric"]: with_interval(row) for row in own.to_dict("records")}
        rows.append([str(finding), *(cells.get(metric, "") for metric in metrics)])
    table = TextTable(["Finding", *(HEADINGS[metric] for metric in metrics)], rows)
    return [
        table,
        *(f"For {', '.join(own)}, it leans on {what}." for what, own in leanings(figures).items()),
    ]


def leanings(figures: pd.DataFrame) -> dict[str, list[str]]:
    """Map each shortcut that was found to the findings that it blocks."""
    blocked = figures[figures["blocks"]].groupby("shortcut", sort=False)["finding"]
    return {str(shortcut): list(findings.unique()) for shortcut, findings in blocked}


def outside_the_gate(figures: pd.DataFrame, verdict: Verdict) -> pd.DataFrame:
    """Keep the rows that no check judges: those of other findings, or all under a waiver."""
    if (why := verdict.skipped.get("shortcuts")) and why.is_a(Say.WAIVED):
        return figures
    return figures[~figures["finding"].isin(verdict.policy.findings)]


def with_cues(figures: pd.DataFrame) -> pd.DataFrame:
    """Add the column `cue`: the column or part of the film that each AUC was reached from."""
    columns = "column " + figures["variable"]
    return figures.assign(
        cue=columns.where(figures["metric"] == FROM_COLUMN, figures["metric"].map(CUES))
    )


def data_audit_printout(figures: pd.DataFrame, maps: Path) -> Printout:
    """Lay out the training data's audit as a table, with a line for each notable cue."""
    figures = with_cues(figures)
    rows = [
        [str(cue), *map(with_interval, own.to_dict("records"))]
        for cue, own in figures.groupby("cue", sort=False)
    ]
    notable = figures[figures["ci_low"] > NOTABLE_AUC].groupby("cue", sort=False)["finding"]
    notes = [f"A model could tell {', '.join(own)} by the {cue} alone." for cue, own in notable]
    last = f"Within the chest, part of that is the disease. {maps} shows where the films differ."
    table = TextTable(["AUC from", *figures["finding"].unique()], rows)
    return [table, *notes, *([last] if notes else [])]
