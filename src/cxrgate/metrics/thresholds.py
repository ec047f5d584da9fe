"""Fix thresholds on validation films, and say what they mean at a given prevalence."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import partial
from statistics import fmean
from typing import Annotated, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from cxrgate import stats
from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_text
from cxrgate.data.predictions import Predictions
from cxrgate.data.settings import Finding, Name, OpenShare, Section
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Cases, Sample, TestSet
from cxrgate.metrics.figures import Figures, Row, cells_of
from cxrgate.metrics.names import LESION_SENSITIVITY
from cxrgate.stats.estimates import Estimate, FloatArray
from cxrgate.stats.roc import weighted_roc_curve
from cxrgate.stats.thresholds import youden_point

SHEETS = (".csv", ".gz", ".json", ".parquet", ".tsv", ".xls", ".xlsm", ".xlsx")


USUAL_CONFIDENCE = 0.95


class CalibrationFilms(Section):
    """A share of an external cohort's patients, who fix the thresholds and are not tested on."""

    cohort: Name
    share: OpenShare


class ThresholdRule(Section):
    sensitivity: Annotated[float, Field(gt=0, le=1)] | None = None
    confidence: OpenShare | None = None
    calibration: CalibrationFilms | None = None

    def promised(self) -> Self:
        """Give a target sensitivity the usual confidence, if it has none.

        With none, the validation films reach the target, and new ones less than half the time.
        """
        if self.sensitivity and not self.confidence:
            return self.model_copy(update={"confidence": USUAL_CONFIDENCE})
        return self

    def cut_point(self, sample: Sample, scores: FloatArray) -> float:
        """Choose Youden's cut point, or the one that reaches the sensitivity."""
        if self.sensitivity is None:
            return youden_point(*weighted_roc_curve(sample.labels, scores, sample.weights))
        if sample.is_weighted:
            raise stats.NotEstimableError("no sensitivity can be promised from the unequal weights")
        return stats.threshold_for_sensitivity(
            sample.labels,
            scores,
            self.sensitivity,
            confidence=self.confidence,
            patients=sample.patients,
        )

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


def freeze_thresholds(validation: TestSet, rule: ThresholdRule | None = None) -> pd.DataFrame:
    """Fix each model's threshold for each finding, or say why the films cannot."""
    rows = []
    for cases in validation.cases.values():
        for model, scores in cases.scores.items():
            row: Row = {"model": model, "finding": cases.finding}
            try:
                row["threshold"] = (rule or ThresholdRule()).cut_point(cases.labelled, scores)
            except stats.NotEstimableError as error:
                row["reason"] = f"{error} in the validation set"
            rows.append(row)
    return conform(rows, CUT_POINTS)


def as_thresholds(cut_points: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Turn the table of `freeze_thresholds` into a mapping by model, then by finding."""
    return {
        str(model): dict(rows.dropna(subset="threshold")[["finding", "threshold"]].to_numpy())
        for model, rows in cut_points.groupby("model", sort=False)
    }


def youden_thresholds(
    validation: Cohort, predictions: Predictions, findings: Sequence[str]
) -> dict[str, float]:
    test_set = TestSet.join(validation, {"model": predictions}, findings)
    return as_thresholds(freeze_thresholds(test_set)).get("model", {})


def mean_figures(
    validation: Cohort, predictions: Predictions, findings: Sequence[str]
) -> dict[str, float]:
    """Give the figures that choose a checkpoint or a model, each as a mean over the findings."""
    test_set = TestSet.join(validation, {"model": predictions}, findings)
    every = [Figures(cases, "model") for cases in test_set.labelled]
    means = {"auc": fmean(figures.estimate("auc").value for figures in every)}
    boxed = [own for own in every if own.has("wafroc") and own.cases.localisable.labels.any()]
    for metric in ("wafroc", LESION_SENSITIVITY) if boxed else ():
        means[metric] = fmean(figures.estimate(metric).value for figures in boxed)
    return means


def validation_minus_test(validation: TestSet, test: TestSet) -> pd.DataFrame:
    """Compare each model's AUC on the two sets."""
    rows = [
        {"model": model, "finding": finding}
        | cells_of(partial(_auc_gap, before, test[finding], model), "difference")
        for finding, before in validation.cases.items()
        for model in before.scores
    ]
    return conform(rows, AUC_GAPS)


def _auc_gap(before: Cases, after: Cases, model: str) -> stats.Difference:
    first, second = (Figures(cases, model).estimate("auc") for cases in (before, after))
    sizes = len(np.unique(before.labelled.patients)), len(np.unique(after.labelled.patients))
    return stats.unpaired_delong(first, second, sizes=sizes)


type Prevalence = OpenShare | Mapping[Finding, OpenShare]
"""One share for every finding, or one for each."""


class PerThousand(NamedTuple):
    """Of every 1,000 films, each with its range."""

    found: Estimate
    missed: Estimate
    false_alarms: Estimate


PER_THOUSAND = dict.fromkeys(["cohort", "model", "finding"], "str") | dict.fromkeys(
    ["prevalence", *(name + end for name in PerThousand._fields for end in ("", "_low", "_high"))],
    "float64",
)


def prevalence_of(finding: str, prevalence: Prevalence | None) -> float | None:
    return prevalence.get(finding) if isinstance(prevalence, Mapping) else prevalence


def cited(prevalence: Prevalence | None) -> dict[str, str]:
    """Give a stated prevalence's part in a verdict's subject, since gates depend on it."""
    return {"prevalence": hash_text(json.dumps(prevalence, sort_keys=True))} if prevalence else {}


def complement(share: Estimate) -> Estimate:
    return Estimate(1 - share.value, share.se, 1 - share.high, 1 - share.low)


def per_thousand(sensitivity: Estimate, specificity: Estimate, prevalence: float) -> PerThousand:
    """Count the calls among 1,000 films, taking the prevalence as exact."""
    ill = 1000 * prevalence
    shares = (
        (sensitivity, ill),
        (complement(sensitivity), ill),
        (complement(specificity), 1000 - ill),
    )
    return PerThousand(
        *(Estimate(*(films * number for number in astuple(share))) for share, films in shares)
    )


def per_thousand_table(metrics: pd.DataFrame, prevalence: Prevalence) -> pd.DataFrame:
    """The ranges come from the 95% intervals of sensitivity and specificity."""
    rows = []
    known = metrics[metrics["metric"].isin(["sensitivity", "specificity"])].dropna(
        subset="estimate"
    )
    for key, own in known.groupby(["cohort", "model", "finding"], sort=False):
        if len(own) == 2 and (share := prevalence_of(str(key[2]), prevalence)):
            figures = own.sort_values("metric")[["estimate", "se", "ci_low", "ci_high"]].to_numpy()
            calls = per_thousand(Estimate(*figures[0]), Estimate(*figures[1]), share)
            numbers = (number for call in calls for number in (call.value, call.low, call.high))
            rows.append([*key, share, *(round(number, 2) for number in numbers)])
    return conform(rows, PER_THOUSAND)
