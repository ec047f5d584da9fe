import numpy as np
import pytest

from cxrgate.config.policy import Policy
from cxrgate.gates.judge import judge
from tests.support import fixed_cohort, metrics_of

LIMITS = {"auc_floor": 0.75, "max_auc_drop": 0.1, "localisation_floor": 0.5}
PASS, THIN, FAIL = "pass", "insufficient evidence", "fail"


def verdict_on(metrics, **policy):
    return judge(metrics, Policy(**{"findings": ["mass"]} | LIMITS | policy), subject={})


def study(internal=0.9, **external):
    return metrics_of(
        internal=fixed_cohort(auc=internal), b=fixed_cohort(**{"auc": 0.9} | external)
    )


def refusals(verdict):
    return {check.gate: check.outcome for check in verdict.checks if check.outcome != PASS}


def test_a_model_that_holds_elsewhere_passes_every_gate():
    verdict = verdict_on(study())
    assert verdict.verdict == PASS
    gates = [check.gate for check in verdict.checks]
    assert gates == ["evidence", "external_auc", "generalisation", "localisation"]


@pytest.mark.parametrize(
    ("design", "gate", "outcome"),
    [
        ({"internal": 0.7, "auc": 0.7}, "external_auc", FAIL),
        ({"internal": 0.76, "auc": 0.76}, "external_auc", THIN),
        ({"internal": 0.99, "auc": 0.85}, "generalisation", FAIL),
        ({"internal": 0.94, "auc": 0.85}, "generalisation", THIN),
        ({"found": 0.4}, "localisation", FAIL),
        ({"found": 0.52}, "localisation", THIN),
        ({"found": 0}, "localisation", FAIL),
        ({"boxed": False}, "localisation", THIN),
    ],
)
def test_an_estimate_that_misses_fails_and_a_bound_that_misses_is_thin(design, gate, outcome):
    verdict = verdict_on(study(**design))
    assert (verdict.verdict, refusals(verdict)) == (outcome, {gate: outcome})


@pytest.mark.parametrize(
    "design",
    [
        {"positives": 49},
        {"negatives": 49},
        {"positives": 20, "films_each": 10},
        {"positives": 10, "auc": 0.5},
        {"positives": 0},
    ],
)
def test_too_few_patients_neither_pass_nor_fail(design):
    verdict = verdict_on(study(**{"auc": 0.99} | design))
    assert (verdict.verdict, refusals(verdict)["evidence"]) == (THIN, THIN)


def test_a_thin_internal_test_set_cannot_show_generalisation():
    metrics = metrics_of(internal=fixed_cohort(auc=0.9, positives=30), b=fixed_cohort(auc=0.99))
    assert refusals(verdict_on(metrics)) == {"generalisation": THIN}


def test_a_perfect_auc_has_a_bound_below_one():
    verdict = verdict_on(study(internal=1, auc=1, positives=50), auc_floor=0.95)
    assert refusals(verdict) == {"external_auc": THIN}
    assert verdict.checks[1].bound == pytest.approx(0.025 ** (1 / 50))


def test_missing_evidence_never_passes():
    assert verdict_on(metrics_of(internal=fixed_cohort(auc=0.99))).verdict == THIN
    assert verdict_on(metrics_of(b=fixed_cohort(auc=0.99))).verdict == THIN
    assert verdict_on(study(), findings=["mass", "nodule"]).verdict == THIN
    assert verdict_on(study().assign(estimate=np.nan)).verdict == THIN
    assert verdict_on(study().assign(se=np.nan)).verdict == THIN


def test_every_external_cohort_must_pass_and_a_failure_outranks_thin_evidence():
    good, bad, thin = (
        fixed_cohort(auc=a, positives=n) for a, n in [(0.9, 99), (0.6, 99), (0.9, 9)]
    )
    assert verdict_on(metrics_of(internal=good, a=good, b=bad, c=thin)).verdict == FAIL


def test_a_cohort_without_negatives_serves_localisation_only():
    unboxed, positives = fixed_cohort(auc=0.9, boxed=False), fixed_cohort(auc=0.9, negatives=0)
    verdict = verdict_on(metrics_of(internal=unboxed, a=unboxed, b=positives))
    assert verdict.verdict == PASS
    assert [check.gate for check in verdict.checks if check.cohort == "b"] == ["localisation"]


def test_gates_left_out_are_listed_with_their_reason():
    waived = {"localisation_floor": None, "localisation_waiver": "triage only"}
    verdict = verdict_on(study(found=0), max_auc_drop=None, **waived)
    assert verdict.verdict == PASS
    assert verdict.not_applied == {
        "generalisation": "the policy sets no max_auc_drop",
        "localisation": "waived: triage only",
    }
