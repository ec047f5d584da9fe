"""A good model's evidence, and ways to read a verdict on it."""

from cxrgate.gates.evidence import ModelEvidence
from cxrgate.gates.judge import judge
from cxrgate.gates.policy import Policy
from tests.support import cohort_evidence

PASS, THIN, FAIL = "pass", "insufficient evidence", "fail"
LIMITS = {"auc_floor": 0.75, "max_auc_drop": 0.1, "localisation_floor": 0.5}


def verdict_on(evidence, **policy):
    return judge(evidence, Policy(**{"findings": ["mass"]} | LIMITS | policy), subject={})


def study(internal=0.9, **external):
    return ModelEvidence(
        {"b": cohort_evidence(**{"auc": 0.9} | external)},
        cohort_evidence(auc=internal),
        {"mass": 0.5},
    )


def refusals(verdict):
    worst_last = sorted(verdict.checks, key=lambda check: check.outcome.severity)
    return {check.gate: check.outcome for check in worst_last if check.outcome != PASS}


def check_of(verdict, gate):
    """Give a gate's last check."""
    return [check for check in verdict.checks if check.gate == gate][-1]
