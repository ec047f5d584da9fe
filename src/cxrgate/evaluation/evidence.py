"""The evidence tables: each model's figures, and each pair of models compared."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations

import pandas as pd

from cxrgate.evaluation.cases import Cases, Sample
from cxrgate.stats.afroc import Figure, Jackknife, afroc
from cxrgate.stats.estimates import Difference, Estimate, NotEstimableError
from cxrgate.stats.froc import paired_sensitivity_at, sensitivity_at
from cxrgate.stats.roc import delong, paired_delong
from cxrgate.tables import COMPARISONS, METRICS, conform

NO_INTERVAL = "too few patients for an interval"


@dataclass(frozen=True)
class Evidence:
    metrics: pd.DataFrame
    comparisons: pd.DataFrame


@dataclass(frozen=True)
class Metric:
    """How one figure is measured on one finding, and how two models are compared on it."""

    name: str
    sample: Sample
    models: list[str]
    measure: Callable[[str], Estimate]
    compare: Callable[[str, str], Difference]


def gather_evidence(cohorts: Mapping[str, Iterable[Cases]]) -> Evidence:
    metrics, comparisons = [], []
    for cohort, findings in cohorts.items():
        for cases in findings:
            for metric in _metrics(cases):
                key = {"cohort": cohort, "finding": cases.finding, "metric": metric.name}
                metrics += [key | _measured(metric, model) for model in metric.models]
                comparisons += [
                    key | _compared(metric, *pair) for pair in combinations(metric.models, 2)
                ]
    return Evidence(conform(metrics, METRICS), conform(comparisons, COMPARISONS))


def _metrics(cases: Cases) -> Iterator[Metric]:
    labels, patients, scores = cases.labelled.labels, cases.labelled.patients, cases.scores
    yield Metric(
        "auc",
        cases.labelled,
        list(scores),
        lambda model: delong(labels, scores[model], patients=patients),
        lambda a, b: paired_delong(labels, scores[a], scores[b], patients=patients),
    )
    yield _free_response(cases, "wafroc")
    yield _free_response(cases, "wafroc1")
    yield _lesion_sensitivity(cases, 1)


def _free_response(cases: Cases, figure: Figure) -> Metric:
    @cache
    def jackknife(model: str) -> Jackknife:
        return afroc(cases.marks[model], figure, patients=cases.localisable.patients)

    return Metric(
        figure,
        cases.localisable,
        list(cases.marks),
        lambda model: jackknife(model).estimate(),
        lambda a, b: jackknife(a).minus(jackknife(b)),
    )


def _lesion_sensitivity(cases: Cases, rate: float) -> Metric:
    marks, patients = cases.marks, cases.localisable.patients
    return Metric(
        f"sensitivity_at_{rate:g}fp",
        cases.localisable,
        list(marks),
        lambda model: sensitivity_at(marks[model], rate, patients=patients),
        lambda a, b: paired_sensitivity_at(marks[a], marks[b], rate, patients=patients),
    )


def _measured(metric: Metric, model: str) -> dict[str, object]:
    cells = cells_of(partial(metric.measure, model), "estimate")
    return {"model": model, **metric.sample.counts(), **cells}


def _compared(metric: Metric, first: str, second: str) -> dict[str, object]:
    cells = cells_of(partial(metric.compare, first, second), "difference")
    return {"model_a": first, "model_b": second, **cells}


def cells_of(estimator: Callable[[], Estimate], value_column: str) -> dict[str, object]:
    """Lay out a figure for a table. One that cannot be estimated is empty, with its reason."""
    try:
        figure = estimator()
    except NotEstimableError as error:
        return {"reason": str(error)}
    return {
        value_column: figure.value,
        "se": figure.se,
        "ci_low": figure.low,
        "ci_high": figure.high,
        "p_value": figure.p_value if isinstance(figure, Difference) else None,
        "reason": NO_INTERVAL if math.isnan(figure.se) else None,
    }
