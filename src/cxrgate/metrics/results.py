"""The evidence tables: each model's figures, each pair compared, and each subgroup's figures."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import pandas as pd

from cxrgate import stats
from cxrgate.data.tables import COMPARISONS, METRICS, SUBGROUPS, conform
from cxrgate.data.test_set import Cases
from cxrgate.metrics.figures import AnalysisPlan, metrics_of
from cxrgate.metrics.subgroups import Subgroup

HOLM_FAMILY = ["cohort", "model_a", "model_b", "metric"]
HEADLINE_METRICS = ["auc", "sensitivity_at_1fp"]

type Row = dict[str, object]


@dataclass(frozen=True)
class HeldOut:
    """One cohort, lined up for evaluation."""

    name: str
    findings: Sequence[Cases]
    subgroups: Sequence[Subgroup] = ()


@dataclass(frozen=True)
class Evidence:
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    subgroups: pd.DataFrame


def gather_evidence(cohorts: Sequence[HeldOut], plan: AnalysisPlan) -> Evidence:
    metrics: list[Row] = []
    comparisons: list[Row] = []
    subgroups: list[Row] = []
    for held_out in cohorts:
        for cases in held_out.findings:
            key: Row = {"cohort": held_out.name, "finding": cases.finding}
            metrics += [key | row for row in _measured(cases, plan)]
            comparisons += [key | row for row in _compared(cases, plan)]
            for subgroup in held_out.subgroups:
                names: Row = {"variable": subgroup.variable, "group": subgroup.group}
                rows = _measured(cases.where(subgroup.films), plan)
                subgroups += [names | key | row for row in rows]

    compared = conform(comparisons, COMPARISONS)
    families = compared.groupby(HOLM_FAMILY)["p_value"]
    compared["p_holm"] = families.transform(lambda family: stats.holm(family.to_numpy()))
    return Evidence(conform(metrics, METRICS), compared, conform(subgroups, SUBGROUPS))


def headline_means(metrics: pd.DataFrame) -> dict[str, dict[str, dict[str, float]]]:
    """Average each headline figure over the findings that have it: model, cohort, metric."""
    rows = metrics[metrics["metric"].isin(HEADLINE_METRICS)].dropna(subset="estimate")
    means = rows.groupby(["model", "cohort", "metric"], sort=False)["estimate"].mean()
    nested: dict[str, dict[str, dict[str, float]]] = {}
    for (model, cohort, metric), mean in zip(means.index, means, strict=True):
        nested.setdefault(model, {}).setdefault(cohort, {})[f"mean_{metric}"] = round(mean, 4)
    return nested


def _measured(cases: Cases, plan: AnalysisPlan) -> Iterator[Row]:
    for metric in metrics_of(cases, plan):
        counts = metric.sample.counts()
        for model in metric.models:
            cells = cells_of(partial(metric.measure, model), "estimate")
            yield {"model": model, "metric": metric.name, **counts, **cells}


def _compared(cases: Cases, plan: AnalysisPlan) -> Iterator[Row]:
    for metric in metrics_of(cases, plan):
        if metric.compare:
            for first, second in combinations(metric.models, 2):
                cells = cells_of(partial(metric.compare, first, second), "difference")
                yield {"model_a": first, "model_b": second, "metric": metric.name, **cells}


def cells_of(estimator: Callable[[], stats.Estimate], value_column: str) -> Row:
    """Lay out a figure for a table. One that cannot be estimated is empty, with its reason."""
    try:
        figure = estimator()
    except stats.NotEstimableError as error:
        return {"reason": str(error)}
    cells: Row = {
        value_column: figure.value,
        "se": figure.se,
        "ci_low": figure.low,
        "ci_high": figure.high,
    }
    if isinstance(figure, stats.Difference):
        cells["p_value"] = figure.p_value
        if math.isnan(figure.p_value):
            cells["reason"] = "the difference has no variance to test against"
    if math.isnan(figure.se):
        cells["reason"] = "too few patients for an interval"
    return cells
