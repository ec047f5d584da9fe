"""Figures whose intervals cover the luck of training as well as the draw of patients."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations
from statistics import fmean

import numpy as np
import pandas as pd

from cxrgate import stats
from cxrgate.data.tables import Schema, conform
from cxrgate.data.test_set import Cases, TestSet
from cxrgate.metrics.figures import Row, cells_of
from cxrgate.stats.anova import mean_square
from cxrgate.stats.estimates import NEGLIGIBLE
from cxrgate.stats.froc import linearised_sensitivity_at
from cxrgate.stats.roc import linearised_auc

# Leaving out groups of patients, not single ones, bounds the work whatever the cohort's size.
MOST_GROUPS = 100


def _auc(cases: Cases, model: str) -> float:
    return linearised_auc(cases.labelled.labels, cases.scores[model], cases.labelled.weights).value


def _lesion_sensitivity(cases: Cases, model: str) -> float:
    sample = cases.localisable
    return linearised_sensitivity_at(cases.marks[model], 1, sample.patients, sample.weights).value


FIGURES = {"auc": _auc, "sensitivity_at_1fp": _lesion_sensitivity}


def mean_over_findings(
    images: pd.DataFrame, findings: Sequence[Cases], model: str, metric: str
) -> stats.Jackknife:
    """Average over the findings that have the figure, whichever group of patients is left out."""
    groups = pd.factorize(images["patient_id"])[0] % MOST_GROUPS
    values, left_out = [], []
    for cases in findings:
        with suppress(stats.NotEstimableError):
            parts = (cases.filter(groups != group) for group in np.unique(groups))
            left_out.append([FIGURES[metric](part, model) for part in parts])
            values.append(FIGURES[metric](cases, model))
    if not values:
        raise stats.NotEstimableError("no finding has enough patients")
    return stats.Jackknife(fmean(values), np.mean(left_out, axis=0))


MEAN = "mean"
OVER_SEEDS: Schema = (
    dict.fromkeys(["cohort", "finding", "metric", "model", "minus"], "str")
    | {"seeds": "int64"}
    | dict.fromkeys(["estimate", "se", "ci_low", "ci_high", "p_value"], "float64")
    | {"reason": "str"}
)

type Runs = Sequence[stats.Jackknife]
"""One model's figure from each seed, all with the same patients left out in turn."""


def mean_over_seeds(runs: Runs) -> stats.Estimate:
    value, se, df = _contrast([(1, runs)])
    return stats.Estimate.symmetric(value, se, df=df)


def difference_over_seeds(first: Runs, second: Runs) -> stats.Difference:
    """The models share the patients. Their seeds are not paired, and may differ in number."""
    value, se, df = _contrast([(1, first), (-1, second)])
    gap = stats.Difference.tested(value, se, df=df)
    return gap if gap.se else replace(gap, p_value=math.nan)


def _contrast(terms: Sequence[tuple[int, Runs]]) -> tuple[float, float, float]:
    """Give a signed sum of means over seeds, its standard error and its degrees of freedom.

    This is DBM with seeds for readers, nested within models (Hillis 2014), but for one thing. A few
    seeds may agree by luck, and DBM would then be surer than the patients alone allow. So the seeds
    only ever add to the patients' variance.
    """
    if min(len(runs) for _, runs in terms) < 2:
        raise stats.NotEstimableError("a model was trained on one seed only")
    arms = [sign * np.array([run.pseudovalues for run in runs]) for sign, runs in terms]
    by_patient = np.sum([arm.mean(axis=0) for arm in arms], axis=0)
    from_seeds = np.array([mean_square(arm[None], "R") / arm.size for arm in arms])
    # This much of the spread between seeds is the patients' doing, and is counted with them.
    unshared = np.array([mean_square(arm[None], "RC") / arm.size for arm in arms])
    variance = by_patient.var(ddof=1) / len(by_patient) + (from_seeds - unshared).clip(min=0).sum()
    doubt = (from_seeds**2 / [len(arm) - 1 for arm in arms]).sum()
    df = variance**2 / doubt if doubt > NEGLIGIBLE**4 else math.inf
    return float(by_patient.mean()), math.sqrt(variance), float(min(df, len(by_patient) - 1))


def over_seeds(test_set: TestSet, repeats: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Give each repeated model's figures, and each pair's difference: by finding, and their mean.

    `repeats` lists, under a model's name, the names of its runs.
    """
    rows = [
        {"cohort": test_set.name, "metric": metric} | row
        for metric in FIGURES
        for row in _rows(test_set.images, test_set.labelled, repeats, metric)
    ]
    return conform(rows, OVER_SEEDS)


def _rows(
    images: pd.DataFrame,
    findings: Sequence[Cases],
    repeats: Mapping[str, Sequence[str]],
    metric: str,
) -> Iterator[Row]:
    figures: dict[str, dict[str, Runs]] = {}
    for cases in findings:
        for model, runs in repeats.items():
            with suppress(stats.NotEstimableError):
                own = [_jackknifed(images, cases, run, metric) for run in runs]
                figures.setdefault(cases.finding, {})[model] = own
    if len(figures) > 1:
        each = list(figures.values())
        figures[MEAN] = {
            model: list(map(_mean, *(runs[model] for runs in each)))
            for model in repeats
            if all(model in runs for runs in each)
        }
    for finding, models in figures.items():
        for model, own_runs in models.items():
            cells = cells_of(partial(_share_over_seeds, own_runs), "estimate")
            yield {"finding": finding, "model": model, "seeds": len(own_runs), **cells}
        for a, b in combinations(models, 2):
            cells = cells_of(partial(difference_over_seeds, models[b], models[a]), "estimate")
            seeds = min(len(models[a]), len(models[b]))
            yield {"finding": finding, "model": b, "minus": a, "seeds": seeds, **cells}


def _share_over_seeds(runs: Runs) -> stats.Estimate:
    return mean_over_seeds(runs).clipped()


def _jackknifed(images: pd.DataFrame, cases: Cases, run: str, metric: str) -> stats.Jackknife:
    marks = {run: cases.marks[run]} if metric != "auc" and run in cases.marks else {}
    if metric != "auc" and not marks:
        raise stats.NotEstimableError("the model gives no boxes")
    alone = replace(cases, scores={run: cases.scores[run]}, marks=marks)
    return mean_over_findings(images, [alone], run, metric)


def _mean(*figures: stats.Jackknife) -> stats.Jackknife:
    left_out = np.mean([figure.left_out for figure in figures], axis=0)
    return stats.Jackknife(float(np.mean([figure.value for figure in figures])), left_out)
