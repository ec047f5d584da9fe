"""A figure averaged over findings. They share films, so their errors are jackknifed together."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import fmean

import numpy as np
import pandas as pd

from cxrgate import stats
from cxrgate.evaluation.cases import Cases

# Leaving out groups of patients, not single ones, bounds the work whatever the cohort's size.
MOST_GROUPS = 100

FIGURES: dict[str, Callable[[Cases, str], stats.Estimate]] = {
    "auc": lambda cases, model: stats.delong(cases.labelled.labels, cases.scores[model]),
    "sensitivity_at_1fp": lambda cases, model: stats.sensitivity_at(cases.marks[model], 1),
}


def mean_over_findings(
    images: pd.DataFrame, findings: Sequence[Cases], model: str, metric: str
) -> stats.Jackknife:
    """Average over the findings that have the figure, whichever group of patients is left out."""
    groups = pd.factorize(images["patient_id"])[0] % MOST_GROUPS
    values, left_out = [], []
    for cases in findings:
        with suppress(stats.NotEstimableError):
            parts = (cases.where(groups != group) for group in np.unique(groups))
            left_out.append([FIGURES[metric](part, model).value for part in parts])
            values.append(FIGURES[metric](cases, model).value)
    if not values:
        raise stats.NotEstimableError("no finding has enough patients")
    return stats.Jackknife(fmean(values), np.mean(left_out, axis=0))
