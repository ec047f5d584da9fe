"""ROC and FROC curves as tables, read off on a fixed grid so that their size is bounded."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from cxrgate.evaluation.cases import Cases
from cxrgate.stats.estimates import FloatArray, NotEstimableError
from cxrgate.stats.froc import froc_curve
from cxrgate.stats.roc import roc_curve

FALSE_POSITIVE_RATES = np.arange(101) / 100
FALSE_MARKS_PER_FILM = np.arange(81) / 20
CURVE_KEY = ["cohort", "model", "finding"]


def roc_table(cohorts: Mapping[str, Iterable[Cases]]) -> pd.DataFrame:
    rows = []
    for cohort, findings in cohorts.items():
        for cases in findings:
            for model, scores in cases.scores.items():
                with suppress(NotEstimableError):
                    _, x, y = roc_curve(cases.labelled.labels, scores)
                    # Tied scores make a diagonal, as the AUC assumes.
                    points = _with_origin(
                        FALSE_POSITIVE_RATES, np.interp(FALSE_POSITIVE_RATES, x, y)
                    )
                    rows += [(cohort, model, cases.finding, *point) for point in points]
    return pd.DataFrame(rows, columns=[*CURVE_KEY, "false_positive_rate", "sensitivity"])


def froc_table(cohorts: Mapping[str, Iterable[Cases]]) -> pd.DataFrame:
    rows = []
    for cohort, findings in cohorts.items():
        for cases in findings:
            for model, marks in cases.marks.items():
                with suppress(NotEstimableError):
                    _, x, y = froc_curve(marks)
                    reached = y[x.searchsorted(FALSE_MARKS_PER_FILM, "right") - 1]
                    points = _with_origin(FALSE_MARKS_PER_FILM, reached)
                    rows += [(cohort, model, cases.finding, *point) for point in points]
    return pd.DataFrame(rows, columns=[*CURVE_KEY, "false_marks_per_film", "lesion_sensitivity"])


def _with_origin(x: FloatArray, y: FloatArray) -> list[tuple[float, float]]:
    return [(0.0, 0.0), *zip(x, y.round(4), strict=True)]
