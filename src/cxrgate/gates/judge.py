"""Apply a policy's gates to one model's evidence."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from cxrgate.config.policy import Policy
from cxrgate.gates import checks
from cxrgate.gates.checks import FindingEvidence
from cxrgate.gates.verdict import Check, Outcome, Verdict

BOTH_CLASSES = "labels with negatives"


@dataclass(frozen=True)
class Gate:
    name: str
    limit_key: str
    apply: Callable[[FindingEvidence, Policy, float], Iterator[Check]]
    needs: str


GATES = (
    Gate("external_auc", "auc_floor", checks.external_auc, BOTH_CLASSES),
    Gate("generalisation", "max_auc_drop", checks.generalisation, BOTH_CLASSES),
    Gate("localisation", "localisation_floor", checks.localisation, "boxes"),
)


def judge(metrics: pd.DataFrame, policy: Policy, *, subject: Mapping[str, str]) -> Verdict:
    """Judge one model's rows of the metrics table. Every check must pass."""
    limits = {gate: getattr(policy, gate.limit_key) for gate in GATES}
    found: list[Check] = []
    for finding in policy.findings:
        evidence = FindingEvidence.from_rows(metrics[metrics["finding"] == finding])
        found += checks.enough_patients(evidence, policy)
        for gate, limit in limits.items():
            if limit is not None:
                found += list(gate.apply(evidence, policy, limit)) or [_untested(gate, finding)]

    not_applied = {
        gate.name: f"the policy sets no {gate.limit_key}" for gate in GATES if limits[gate] is None
    }
    if policy.localisation_waiver:
        not_applied["localisation"] = f"waived: {policy.localisation_waiver}"
    return Verdict(
        verdict=max((check.outcome for check in found), key=lambda outcome: outcome.severity),
        checks=found,
        not_applied=not_applied,
        policy=policy,
        subject=dict(subject),
    )


def _untested(gate: Gate, finding: str) -> Check:
    return Check(
        gate=gate.name,
        finding=finding,
        cohort=None,
        outcome=Outcome.INSUFFICIENT,
        reason=f"no external cohort has {gate.needs} for it",
    )
