"""Apply a policy's gates to one model's evidence. Every check must pass."""

from collections.abc import Iterator, Mapping, Sequence

from cxrgate.gates.caveats import caveats_on
from cxrgate.gates.checks import Check, Outcome
from cxrgate.gates.evidence import ModelEvidence
from cxrgate.gates.gate import Gate
from cxrgate.gates.policy import Policy
from cxrgate.gates.repeats import CUT_DOWN, cut_down
from cxrgate.gates.together import together
from cxrgate.gates.verdict import NO_PERFORMANCE_GATE, Verdict


def judge(evidence: ModelEvidence, policy: Policy, *, subject: Mapping[str, str]) -> Verdict:
    checks: list[Check] = []
    not_applied = {}
    measured: set[str | None] = set()
    caveats = [*evidence.caveats, *caveats_on(evidence, policy)]
    apart = evidence, cut_down(evidence)
    pooled = together(evidence, policy.pool or ())
    as_one = apart if pooled is evidence else (pooled, cut_down(pooled))
    # What promotion adds comes last, so that the rest reads the same before and after it.
    for gate in sorted(policy.gates, key=lambda gate: gate.needs_registry):
        shown, without_repeats = apart if gate.keeps_hospitals_apart else as_one
        made = list(gate.checks(shown)) if gate.is_on else []
        if made and without_repeats and gate.can_be_carried:
            made += list(_carried(gate, made, without_repeats))
        checks += made
        if made:
            caveats += gate.caveats(shown)
        elif gate.is_on or gate.is_expected:
            not_applied[gate.name] = gate.why_not_applied(shown)
        if gate.measures_performance:
            measured |= {check.finding for check in made}
    checks += [
        Check.thin(NO_PERFORMANCE_GATE, finding, "no gate on performance could be applied to it")
        for finding in policy.findings
        if finding not in measured
    ]
    # More patients would only confirm a figure that misses its limit.
    is_hopeless = any(check.misses_its_limit for check in checks if check.outcome != Outcome.PASS)
    return Verdict(
        verdict=max((check.outcome for check in checks), key=lambda outcome: outcome.severity),
        checks=[check.without_advice() if is_hopeless else check.with_advice() for check in checks],
        not_applied=dict(sorted(not_applied.items())),
        policy=policy,
        subject=dict(subject),
        look=evidence.look,
        caveats=caveats,
    )


def _carried(gate: Gate, made: Sequence[Check], without_repeats: ModelEvidence) -> Iterator[Check]:
    """Yield the checks that take a finding's pass away once nobody has a surplus of films."""
    refused = {check.finding for check in made if check.outcome != Outcome.PASS}
    for check in gate.on_any_count().checks(without_repeats):
        if check.outcome != Outcome.PASS and check.finding not in refused:
            figure = check.figure and f"{check.figure}, on fewer repeat films"
            reason = f"{CUT_DOWN}, {check.reason}"
            yield check.model_copy(update={"figure": figure, "reason": reason})
