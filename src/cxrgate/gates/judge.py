"""Apply a policy's gates to one model's evidence. Every check must pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from cxrgate.config.policy import PERFORMANCE_LIMITS, Policy
from cxrgate.gates import checks, independence
from cxrgate.gates.bounds import MODEL_LABELLED, CheckBuilder
from cxrgate.gates.checks import GateInput
from cxrgate.gates.evidence import ModelEvidence
from cxrgate.gates.shortcuts import shortcuts
from cxrgate.gates.verdict import SHORTCUTS, Check, Outcome, Verdict

NO_PERFORMANCE_GATE = "performance"


@dataclass(frozen=True)
class Gate:
    name: str
    ask: Callable[[GateInput], Iterator[Check]]
    keys: tuple[str, ...]
    """The policy's keys that switch it on."""
    needs_negatives: bool = True

    def is_named_in(self, policy: Policy) -> bool:
        return any(getattr(policy, key) is not None for key in self.keys)


EVIDENCE = Gate("evidence", checks.enough_patients, ("min_positives",))
NONINFERIORITY = Gate("noninferiority", checks.noninferiority, ("noninferiority_margin",))
GATES = (
    EVIDENCE,
    Gate("external_auc", checks.external_auc, ("auc_floor",)),
    Gate("generalisation", checks.generalisation, ("max_auc_drop",)),
    Gate("localisation", checks.localisation, ("localisation_floor",), needs_negatives=False),
    Gate("operating_point", checks.operating_point, ("sensitivity_floor", "specificity_floor")),
    Gate("subgroups", checks.worst_subgroup, ("subgroup_auc_floor",)),
    Gate("calibration", checks.calibration, ("calibration_slope", "calibration_intercept")),
    NONINFERIORITY,
)


def judge(evidence: ModelEvidence, policy: Policy, *, subject: Mapping[str, str]) -> Verdict:
    found: list[Check] = []
    not_applied = {}
    if evidence.provenance:
        used = {name for finding in policy.findings for name in _cohorts(finding, evidence, policy)}
        found += [independence.independence(name, evidence.provenance) for name in sorted(used)]
    else:
        not_applied[independence.GATE] = "score files cannot show it"

    for gate in GATES:
        if gate.is_named_in(policy):
            found += _apply(gate, evidence, policy)
        else:
            not_applied[gate.name] = f"the policy sets no {' or '.join(gate.keys)}"
    if policy.shortcut_auc_ceiling is None:
        not_applied[SHORTCUTS] = "the policy sets no shortcut_auc_ceiling"
    else:
        found += shortcuts(evidence, policy, policy.shortcut_auc_ceiling)
    if policy.localisation_waiver:
        not_applied["localisation"] = f"waived: {policy.localisation_waiver}"
    return _conclude(found, not_applied, policy, subject, "there is no champion")


def judge_against_baselines(verdict: Verdict, evidence: ModelEvidence, *, if_none: str) -> Verdict:
    """Add non-inferiority to a verdict that was reached without the registry."""
    if not NONINFERIORITY.is_named_in(verdict.policy):
        return verdict
    found = [check for check in verdict.checks if check.gate != NO_PERFORMANCE_GATE]
    found += _apply(NONINFERIORITY, evidence, verdict.policy)
    not_applied = {
        gate: why for gate, why in verdict.not_applied.items() if gate != NONINFERIORITY.name
    }
    why = "no champion knows these findings" if evidence.baselines else if_none
    return _conclude(found, not_applied, verdict.policy, verdict.subject, why)


def _apply(gate: Gate, evidence: ModelEvidence, policy: Policy) -> Iterator[Check]:
    for finding in policy.findings:
        found: list[Check] = []
        for cohort in _cohorts(finding, evidence, policy):
            exam = evidence.external[cohort]
            cases = exam.cases[finding]
            # A cohort without negatives serves localisation only.
            if gate.needs_negatives and cases.labelled.labels.all():
                continue
            line = CheckBuilder(gate.name, finding, cohort, cases.labelled, policy)
            asked = list(gate.ask(GateInput(line, cases, evidence)))
            if asked and exam.is_model_labelled(finding) and not policy.accept_model_labels:
                asked = [line.unanswered(MODEL_LABELLED)]
            found += asked
        yield from found or _untested(gate, finding, evidence, policy)
        if gate is EVIDENCE:
            labelling = _cohorts(finding, evidence, policy)
            for cohort in sorted(set(policy.cohorts.get(finding, ())) - set(labelling)):
                yield _thin(gate.name, finding, "the cohort does not label it", cohort)


def _cohorts(finding: str, evidence: ModelEvidence, policy: Policy) -> list[str]:
    """List the cohorts that label a finding, among those that the policy names for it."""
    named = policy.cohorts.get(finding, evidence.external)
    return [
        name for name, exam in evidence.external.items() if name in named and finding in exam.cases
    ]


def _untested(gate: Gate, finding: str, evidence: ModelEvidence, policy: Policy) -> list[Check]:
    is_labelled = bool(_cohorts(finding, evidence, policy))
    if gate is EVIDENCE and not is_labelled:
        return [_thin(gate.name, finding, "no external cohort labels it")]
    if gate in (EVIDENCE, NONINFERIORITY):
        return []
    lack = "labels with negatives" if gate.needs_negatives else "boxes"
    return [_thin(gate.name, finding, f"no external cohort has {lack} for it")]


def _conclude(
    found: Sequence[Check],
    not_applied: Mapping[str, str],
    policy: Policy,
    subject: Mapping[str, str],
    why_no_comparison: str,
) -> Verdict:
    performance = {gate.name for gate in GATES if set(gate.keys) <= set(PERFORMANCE_LIMITS)}
    measured = {check.finding for check in found if check.gate in performance}
    unmeasured = [
        _thin(NO_PERFORMANCE_GATE, finding, "no gate on performance could be applied to it")
        for finding in policy.findings
        if finding not in measured
    ]
    if not any(check.gate == NONINFERIORITY.name for check in found):
        not_applied = {NONINFERIORITY.name: why_no_comparison, **not_applied}
    everything = [*found, *unmeasured]
    return Verdict(
        verdict=max((check.outcome for check in everything), key=lambda outcome: outcome.severity),
        checks=everything,
        not_applied=dict(sorted(not_applied.items())),
        policy=policy,
        subject=dict(subject),
    )


def _thin(gate: str, finding: str, reason: str, cohort: str | None = None) -> Check:
    outcome = Outcome.INSUFFICIENT
    return Check(gate=gate, finding=finding, cohort=cohort, outcome=outcome, reason=reason)
