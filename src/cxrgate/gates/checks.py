"""The gates. Each is a function from one finding's figures to a check per external cohort."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from cxrgate.config.policy import Policy
from cxrgate.config.study import INTERNAL
from cxrgate.gates.verdict import Check, Outcome
from cxrgate.stats.estimates import Estimate
from cxrgate.stats.roc import independent_difference, logit_interval

UNDEFINED = Estimate(math.nan, math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Figure:
    """One row of the metrics table."""

    finding: str
    cohort: str
    estimate: Estimate
    positives: int
    negatives: int


@dataclass(frozen=True)
class FindingEvidence:
    """One model's figures for one finding, from the cohorts that can speak to each gate."""

    internal_auc: Figure | None
    external_aucs: list[Figure]
    lesion_sensitivities: list[Figure]

    @classmethod
    def from_rows(cls, rows: pd.DataFrame) -> "FindingEvidence":
        # A cohort without negatives has no AUC, and one without boxes no lesions.
        aucs = _figures(rows[(rows["metric"] == "auc") & (rows["n_neg"] > 0)])
        aucs = list(map(_with_logit_interval, aucs))
        lesions = _figures(rows[(rows["metric"] == "sensitivity_at_1fp") & (rows["n_pos"] > 0)])
        return cls(
            next((auc for auc in aucs if auc.cohort == INTERNAL), None),
            [auc for auc in aucs if auc.cohort != INTERNAL],
            [figure for figure in lesions if figure.cohort != INTERNAL],
        )


def enough_patients(evidence: FindingEvidence, policy: Policy) -> Iterator[Check]:
    for auc in evidence.external_aucs:
        shortfall = _shortfall(auc, policy)
        counts = f"{auc.positives} positive and {auc.negatives} negative patients"
        outcome = Outcome.INSUFFICIENT if shortfall else Outcome.PASS
        yield _check("evidence", auc, outcome, shortfall or counts)


def external_auc(evidence: FindingEvidence, policy: Policy, floor: float) -> Iterator[Check]:
    for auc in evidence.external_aucs:
        yield _bounded("external_auc", "AUC", auc, floor, _shortfall(auc, policy))


def generalisation(evidence: FindingEvidence, policy: Policy, limit: float) -> Iterator[Check]:
    internal = evidence.internal_auc
    for auc in evidence.external_aucs:
        if internal is None:
            yield _check("generalisation", auc, Outcome.INSUFFICIENT, "there is no internal AUC")
            continue
        drop = replace(auc, estimate=independent_difference(internal.estimate, auc.estimate))
        shortfall = _shortfall(auc, policy) or _shortfall(internal, policy)
        yield _bounded("generalisation", "AUC drop", drop, limit, shortfall, is_ceiling=True)


def localisation(evidence: FindingEvidence, policy: Policy, floor: float) -> Iterator[Check]:
    for figure in evidence.lesion_sensitivities:
        shortfall = _shortfall(figure, policy, needs_negatives=False)
        yield _bounded("localisation", "lesion sensitivity", figure, floor, shortfall)


def _bounded(
    gate: str,
    subject: str,
    figure: Figure,
    limit: float,
    shortfall: str | None,
    *,
    is_ceiling: bool = False,
) -> Check:
    """Pass if the bound clears the limit, and fail if the estimate itself misses it."""
    value = figure.estimate.value
    bound = figure.estimate.high if is_ceiling else figure.estimate.low
    sign, good, bad = (-1, "below", "above") if is_ceiling else (1, "above", "below")
    said = f"{subject} {value:.3f}"
    if shortfall:
        outcome, reason = Outcome.INSUFFICIENT, shortfall
    elif not (math.isfinite(value) and math.isfinite(bound)):
        outcome, reason = Outcome.INSUFFICIENT, f"the {subject} cannot be estimated"
    elif sign * bound > sign * limit:
        outcome, reason = Outcome.PASS, f"{said}, bound {bound:.3f}, is {good} {limit:g}"
    elif sign * value < sign * limit:
        outcome, reason = Outcome.FAIL, f"{said} is {bad} {limit:g}"
    else:
        outcome = Outcome.INSUFFICIENT
        reason = f"{said}, but its bound {bound:.3f} is not {good} {limit:g}"
    numbers = {"estimate": value, "bound": bound, "limit": limit}
    finite = {name: number for name, number in numbers.items() if math.isfinite(number)}
    return _check(gate, figure, outcome, reason).model_copy(update=finite)


def _check(gate: str, figure: Figure, outcome: Outcome, reason: str) -> Check:
    return Check(
        gate=gate,
        finding=figure.finding,
        cohort=figure.cohort,
        outcome=outcome,
        reason=reason,
        positives=figure.positives,
        negatives=figure.negatives,
    )


def _shortfall(figure: Figure, policy: Policy, *, needs_negatives: bool = True) -> str | None:
    counts = [("positive", figure.positives, policy.min_positives)]
    if needs_negatives:
        counts.append(("negative", figure.negatives, policy.min_negatives or policy.min_positives))
    for kind, present, needed in counts:
        if present < needed:
            return f"{figure.cohort} has {present} {kind} patients of the {needed} needed"
    return None


def _figures(rows: pd.DataFrame) -> list[Figure]:
    return [
        Figure(
            row["finding"],
            row["cohort"],
            Estimate(row["estimate"], row["se"], row["ci_low"], row["ci_high"]),
            row["patients_pos"],
            row["patients_neg"],
        )
        for row in rows.to_dict("records")
    ]


def _with_logit_interval(auc: Figure) -> Figure:
    value, se = auc.estimate.value, auc.estimate.se
    if math.isnan(value + se):
        return replace(auc, estimate=replace(UNDEFINED, value=value))
    return replace(auc, estimate=logit_interval(value, se, pairs=min(auc.positives, auc.negatives)))
