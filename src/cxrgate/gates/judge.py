"""Apply a policy's gates to one model's evidence. Every check must pass."""

from collections.abc import Mapping

from cxrgate.gates.checks import Check
from cxrgate.gates.evidence import ModelEvidence
from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import Verdict

NO_PERFORMANCE_GATE = "performance"


def judge(evidence: ModelEvidence, policy: Policy, *, subject: Mapping[str, str]) -> Verdict:
    checks: list[Check] = []
    not_applied = {}
    measured: set[str | None] = set()
    # What promotion adds comes last, so that the rest reads the same before and after it.
    for gate in sorted(policy.gates, key=lambda gate: gate.needs_registry):
        made = list(gate.checks(evidence)) if gate.is_on else []
        checks += made
        if not made:
            not_applied[gate.name] = gate.why_not_applied(evidence)
        if gate.measures_performance:
            measured |= {check.finding for check in made}
    checks += [
        Check.thin(NO_PERFORMANCE_GATE, finding, "no gate on performance could be applied to it")
        for finding in policy.findings
        if finding not in measured
    ]
    return Verdict(
        verdict=max((check.outcome for check in checks), key=lambda outcome: outcome.severity),
        checks=checks,
        not_applied=dict(sorted(not_applied.items())),
        policy=policy,
        subject=dict(subject),
        look=evidence.look,
        caveats=list(evidence.caveats),
    )
