"""Curves as tables. ROC and FROC are read off on a grid, so that their size is bounded."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from cxrgate import stats
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Cases, TestSet
from cxrgate.stats.calibration import score_bins
from cxrgate.stats.froc import weighted_froc_curve
from cxrgate.stats.roc import weighted_roc_curve
from cxrgate.stats.weighted import at_prevalence, weighted_share

FALSE_POSITIVE_RATES = np.arange(201) / 200
FALSE_MARKS_PER_FILM = np.arange(161) / 40
CURVE_KEY = dict.fromkeys(["cohort", "model", "finding"], "str")

type Points = Iterable[tuple[float, ...]]


def curve_tables(test_sets: Sequence[TestSet], models: Collection[str]) -> dict[str, pd.DataFrame]:
    def table(trace: Callable[[Cases, str], Points], *axes: str) -> pd.DataFrame:
        rows = []
        for test_set in test_sets:
            for cases in test_set.cases.values():
                for model in filter(cases.scores.__contains__, models):
                    with suppress(stats.NotEstimableError):
                        key = test_set.name, model, cases.finding
                        rows += [(*key, *point) for point in trace(cases, model)]
        return conform(rows, CURVE_KEY | dict.fromkeys(axes, "float64")).round(5)

    return {
        "roc": table(roc_points, "false_positive_rate", "sensitivity"),
        "froc": table(froc_points, "false_marks_per_film", "lesion_sensitivity"),
        "calibration": table(calibration_points, "mean_score", "observed", "ci_low", "ci_high"),
    }


def roc_points(cases: Cases, model: str) -> Points:
    _, x, y = weighted_roc_curve(cases.labelled.labels, cases.scores[model], cases.labelled.weights)
    return [(0, 0), *zip(FALSE_POSITIVE_RATES, np.interp(FALSE_POSITIVE_RATES, x, y), strict=True)]


def froc_points(cases: Cases, model: str) -> Points:
    if model not in cases.marks:
        return []
    _, x, y = weighted_froc_curve(cases.marks[model], cases.localisable.weights)
    reached = y[x.searchsorted(FALSE_MARKS_PER_FILM, "right") - 1]
    return [(0, 0), *zip(FALSE_MARKS_PER_FILM, reached, strict=True)]


def calibration_points(cases: Cases, model: str) -> Points:
    sample, scores = cases.labelled, cases.scores[model]
    labels, weights, patients = sample.labels, sample.weights, sample.patients
    if cases.prevalence is not None:
        weights = at_prevalence(labels, weights, cases.prevalence)
    for films in score_bins(labels, scores, weights):
        share = weighted_share(labels[films], weights[films], patients[films])
        yield (
            float(np.average(scores[films], weights=weights[films])),
            share.value,
            share.low,
            share.high,
        )
