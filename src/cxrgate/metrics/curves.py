"""Curves as tables. ROC and FROC are read off on a grid, so that their size is bounded."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from cxrgate import stats
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Cases, TestSet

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
    _, x, y = stats.roc_curve(cases.labelled.labels, cases.scores[model])
    return [(0, 0), *zip(FALSE_POSITIVE_RATES, np.interp(FALSE_POSITIVE_RATES, x, y), strict=True)]


def froc_points(cases: Cases, model: str) -> Points:
    if model not in cases.marks:
        return []
    _, x, y = stats.froc_curve(cases.marks[model])
    reached = y[x.searchsorted(FALSE_MARKS_PER_FILM, "right") - 1]
    return [(0, 0), *zip(FALSE_MARKS_PER_FILM, reached, strict=True)]


def calibration_points(cases: Cases, model: str) -> Points:
    sample = cases.labelled
    bins = stats.calibration_curve(sample.labels, cases.scores[model], patients=sample.patients)
    return [(score, share.value, share.low, share.high) for score, share in bins]
