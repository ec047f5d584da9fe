"""Fix thresholds on validation films, and say what they mean at a given prevalence."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from cxrgate import stats
from cxrgate.data.settings import Finding, Name, OpenShare, Section
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Cases, Sample
from cxrgate.errors import InputError
from cxrgate.metrics.figures import Thresholds
from cxrgate.metrics.results import Row, cells_of
from cxrgate.stats.estimates import FloatArray

SHEETS = (".csv", ".gz", ".json", ".parquet", ".tsv", ".xls", ".xlsm", ".xlsx")


class CalibrationFilms(Section):
    """A share of an external cohort's patients, who fix the thresholds and are not tested on."""

    cohort: Name
    share: OpenShare


class CalibrationSource(Section):
    """What those films are read from, for `seal`'s fingerprint.

    If dvc.yaml named their folder, a study from before it existed could not keep its bundles.
    """

    source: Path
    settings: str

    def files_read(self, folder: Path) -> list[Path]:
        """Only its sheets, since films are many. The gates refuse thresholds that are stale."""
        source = folder / self.source
        return [source, *(one for one in source.rglob("*") if one.suffix.lower() in SHEETS)]


class ThresholdRule(Section):
    sensitivity: OpenShare | None = None
    confidence: OpenShare | None = None
    calibration: CalibrationFilms | None = None

    @property
    def description(self) -> str:
        films = "the validation films"
        if self.calibration:
            share, cohort = 100 * self.calibration.share, self.calibration.cohort
            films = f"{share:g}% of the patients at {cohort}, who were then not tested on"
        if self.sensitivity is None:
            return f"Where sensitivity and specificity sum highest, on {films}"
        sure = f", with {100 * self.confidence:g}% confidence" if self.confidence else ""
        return f"For a sensitivity of {self.sensitivity:g}{sure}, on {films}"

    @model_validator(mode="after")
    def _demand_a_target(self) -> Self:
        if self.confidence and not self.sensitivity:
            raise ValueError("confidence is that of reaching a sensitivity. Set that too.")
        return self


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


type Prevalence = OpenShare | Mapping[Finding, OpenShare]
"""One share for every finding, or one for each."""


class Calls(NamedTuple):
    found: float
    missed: float
    false_alarms: float


PER_THOUSAND = dict.fromkeys(["cohort", "model", "finding"], "str") | dict.fromkeys(
    ["prevalence", *(name + end for name in Calls._fields for end in ("", "_low", "_high"))],
    "float64",
)


def prevalence_of(finding: str, prevalence: Prevalence | None) -> float | None:
    return prevalence.get(finding) if isinstance(prevalence, Mapping) else prevalence


def per_thousand(sensitivity: float, specificity: float, prevalence: float) -> Calls:
    ill = 1000 * prevalence
    return Calls(ill * sensitivity, ill * (1 - sensitivity), (1000 - ill) * (1 - specificity))


def per_thousand_table(metrics: pd.DataFrame, prevalence: Prevalence) -> pd.DataFrame:
    """The ranges come from the 95% intervals of sensitivity and specificity."""
    rows = []
    known = metrics[metrics["metric"].isin(["sensitivity", "specificity"])].dropna(
        subset="estimate"
    )
    for key, own in known.groupby(["cohort", "model", "finding"], sort=False):
        if len(own) == 2 and (share := prevalence_of(str(key[2]), prevalence)):
            figures = own.sort_values("metric")[["estimate", "ci_low", "ci_high"]].to_numpy()
            calls = (per_thousand(found, cleared, share) for found, cleared in figures.T)
            cells = [(value, min(ends), max(ends)) for value, *ends in zip(*calls, strict=True)]
            rows.append([*key, share, *(round(number, 2) for cell in cells for number in cell)])
    return conform(rows, PER_THOUSAND)
