"""Freeze thresholds on validation films, and measure how far the test set lies from them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from cxrgate import stats
from cxrgate.errors import InputError
from cxrgate.evaluation.cases import Cases, Sample
from cxrgate.evaluation.evidence import Row, cells_of
from cxrgate.evaluation.metrics import Thresholds
from cxrgate.io.tables import conform
from cxrgate.stats.estimates import FloatArray

CUT_POINTS = {"model": "str", "finding": "str", "threshold": "float64", "reason": "str"}
AUC_GAPS = (
    {"model": "str", "finding": "str"}
    | dict.fromkeys(["difference", "se", "ci_low", "ci_high", "p_value"], "float64")
    | {"reason": "str"}
)
# Scores that reach this much further are in other units, and not merely from another hospital.
TIMES_THE_REACH = 5


def cut_point(
    sample: Sample, scores: FloatArray, sensitivity: float | None, confidence: float | None
) -> float:
    """Choose Youden's cut point, or the one that reaches a sensitivity."""
    if sensitivity is None:
        return stats.youden_threshold(sample.labels, scores)
    return stats.threshold_for_sensitivity(
        sample.labels, scores, sensitivity, confidence=confidence, patients=sample.patients
    )


def freeze_thresholds(
    validation: Sequence[Cases], sensitivity: float | None = None, confidence: float | None = None
) -> pd.DataFrame:
    rows = []
    for cases in validation:
        for model, scores in cases.scores.items():
            row: Row = {"model": model, "finding": cases.finding}
            try:
                row["threshold"] = cut_point(cases.labelled, scores, sensitivity, confidence)
            except stats.NotEstimableError as error:
                row["reason"] = f"{error} in the validation set"
            rows.append(row)
    return conform(rows, CUT_POINTS)


def refuse_two_scales(validation: Sequence[Cases], test: Sequence[Cases]) -> None:
    """A threshold from probabilities would call every percentage positive, and few logits."""
    tested = {cases.finding: cases.scores for cases in test}
    for cases in validation:
        for model, before in cases.scores.items():
            after = tested.get(cases.finding, {}).get(model)
            if after is not None and len(before) and len(after) and _differ_in_scale(before, after):
                raise InputError(
                    f"The {cases.finding} scores of {model} run from {_span(before)} on the "
                    f"validation films, and from {_span(after)} on the test films.\n"
                    "One threshold cannot serve both. Export them on the same scale."
                )


def _differ_in_scale(first: FloatArray, second: FloatArray) -> bool:
    are_shares = [bool(scores.min() >= 0 and scores.max() <= 1) for scores in (first, second)]
    if any(are_shares):
        return not all(are_shares)
    smaller, larger = sorted(np.abs(scores).max() for scores in (first, second))
    return bool(larger > TIMES_THE_REACH * smaller)


def _span(scores: FloatArray) -> str:
    return f"{scores.min():.3g} to {scores.max():.3g}"


def as_thresholds(cut_points: pd.DataFrame) -> Thresholds:
    return {
        str(model): dict(zip(rows["finding"], rows["threshold"], strict=True))
        for model, rows in cut_points.dropna(subset="threshold").groupby("model")
    }


def validation_minus_test(validation: Sequence[Cases], test: Sequence[Cases]) -> pd.DataFrame:
    """Compare each model's AUC on the two sets, which list the same findings in the same order."""
    rows = [
        {"model": model, "finding": before.finding}
        | cells_of(partial(_auc_gap, before, after, model), "difference")
        for before, after in zip(validation, test, strict=True)
        for model in before.scores
    ]
    return conform(rows, AUC_GAPS)


def _auc_gap(before: Cases, after: Cases, model: str) -> stats.Difference:
    first, second = (
        stats.delong(cases.labelled.labels, cases.scores[model], patients=cases.labelled.patients)
        for cases in (before, after)
    )
    sizes = len(np.unique(before.labelled.patients)), len(np.unique(after.labelled.patients))
    return stats.unpaired_delong(first, second, sizes=sizes)
