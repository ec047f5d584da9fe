from dataclasses import replace

import pytest

from cxrgate.audit.figures import PERIPHERY, probed_cases
from cxrgate.gates.evidence import ModelEvidence
from cxrgate.gates.judge import judge
from cxrgate.gates.policy import Policy
from tests.support import cohort_evidence, fixed_cohort

POLICY = Policy(findings=["mass"], auc_floor=0.75, shortcut_auc_ceiling=0.65)


def periphery(auc, *, boxed=False):
    cohort, predictions = fixed_cohort(auc=auc, boxed=boxed)
    cases = probed_cases(cohort, predictions.scores.assign(probe=PERIPHERY), PERIPHERY, "mass")
    return {"mass": {PERIPHERY: cases}}


def verdict_on(probed, internal=None):
    return judge(
        ModelEvidence({"b": cohort_evidence(auc=0.9)}, internal, probed=probed), POLICY, subject={}
    )


@pytest.mark.parametrize(
    ("auc", "outcome"), [(0.5, "pass"), (0.63, "insufficient evidence"), (0.7, "fail")]
)
def test_the_gate_bounds_the_auc_that_the_periphery_gives(auc, outcome):
    verdict = verdict_on(periphery(auc))
    assert verdict.verdict == outcome
    assert verdict.cohorts == ["b"]


def test_without_an_audit_the_gate_does_not_pass():
    assert verdict_on({}).verdict == "insufficient evidence"


def test_boxes_that_could_not_be_erased_do_not_pass_on_the_periphery_alone():
    assert verdict_on(periphery(0.5, boxed=True)).verdict == "insufficient evidence"


def test_model_labelled_truth_does_not_pass():
    internal = replace(cohort_evidence(auc=0.9), model_labelled={"mass"})
    assert verdict_on(periphery(0.5), internal).verdict == "insufficient evidence"
