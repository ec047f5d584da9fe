from dataclasses import replace

import pytest

from cxrgate.data.cohort import Exposure, Shared
from cxrgate.gates.gate import Rival
from cxrgate.gates.policy import GATES
from tests.gates.support import (
    FAIL,
    LIMITS,
    PASS,
    THIN,
    check_of,
    refusals,
    rival,
    study,
    trained,
    verdict_on,
)
from tests.support import fixed_cohort, fixed_set, joined

OPTIONAL = {
    "noninferiority_margin": 0.05,
    "sensitivity_floor": 0.7,
    "specificity_floor": 0.7,
    "subgroup_auc_floor": 0.75,
    "subgroups": {"sex": "all"},
    "calibration_slope": (0.7, 1.4),
    "calibration_intercept": (-0.5, 0.5),
}


def rescored(change):
    """Make a good model's study, with its external scores changed."""
    cohort, predictions = fixed_cohort(auc=0.9)
    predictions.scores["score"] = change(predictions.scores["score"], cohort.images)
    return replace(study(), thresholds={}, external={"b": joined(cohort, predictions, ["mass"])})


def provenance(pretrained_on=(), **shared):
    exposure = Exposure(**{"hospitals": ["nih"]} | shared)
    return trained({"b": exposure}, pretrained_on=pretrained_on)


def test_a_model_that_holds_elsewhere_passes_every_external_gate():
    evidence = replace(study(), **provenance(["chexpert"]), rivals=rival(0.91))
    verdict = verdict_on(evidence, **OPTIONAL)
    assert (verdict.verdict, list(verdict.not_applied)) == (PASS, ["shortcuts"])
    assert {check.gate for check in verdict.checks} == {gate.name for gate in GATES} - {
        "shortcuts",
        "pointing",
        "pooling",
        "readers",
        "strata",
        "sampling",
        "track_record",
    }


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
    "shared",
    [
        {"splits": {"train": Shared(films=1)}},
        {"splits": {"train": Shared(patients=1)}},
        {"pretrained_on": ["NIH"]},
        {"pretrained_on": "b"},
    ],
)
def test_a_cohort_that_training_has_seen_is_not_independent(shared):
    verdict = verdict_on(replace(study(), **provenance(**shared)))
    assert refusals(verdict) == {"independence": FAIL}


@pytest.mark.parametrize(
    ("rivals", "outcome"),
    [
        (rival(0.97), FAIL),
        (rival(0.945), THIN),
        (
            rival(0.91) | rival(0.8, is_champion=False) | rival(0.97, is_champion=False),
            FAIL,
        ),
        ({Rival("a lost one", is_lost=True): {}}, THIN),
    ],
)
def test_a_model_must_keep_up_with_the_champion_and_the_best_before_it(rivals, outcome):
    before = verdict_on(study(), noninferiority_margin=0.05)
    assert (before.verdict, before.not_applied["noninferiority"]) == (
        PASS,
        "there was no champion to compare it with when it was judged",
    )
    after = verdict_on(replace(study(), rivals=rivals), noninferiority_margin=0.05)
    assert (after.verdict, refusals(after)) == (outcome, {"noninferiority": outcome})
    assert "noninferiority" not in after.not_applied


def test_a_policy_of_noninferiority_alone_passes_nobody_without_a_champion():
    alone = dict.fromkeys(LIMITS) | {"noninferiority_margin": 0.05}
    verdict = verdict_on(study(), **alone)
    assert refusals(verdict) == {"performance": THIN}
    compared = verdict_on(replace(study(), rivals=rival(0.9)), **alone)
    assert compared.verdict == PASS


@pytest.mark.parametrize(
    ("thresholds", "outcome"), [({"mass": 0.9}, FAIL), ({"mass": 0.1}, FAIL), ({}, THIN)]
)
def test_a_threshold_must_carry_over(thresholds, outcome):
    verdict = verdict_on(replace(study(), thresholds=thresholds), **OPTIONAL)
    assert refusals(verdict) == {"operating_point": outcome}


def test_one_weak_subgroup_fails_a_model_that_is_good_on_average():
    evidence = rescored(lambda scores, images: scores.where(images["sex"] == "M", 0.5))
    limits = {"auc_floor": 0.7, "max_auc_drop": None, "subgroup_auc_floor": 0.7}
    verdict = verdict_on(evidence, **limits, subgroups={"sex": "all"})
    assert refusals(verdict) == {"subgroups": FAIL}
    assert verdict.checks[-1].reason == "AUC (sex: F) 0.500 is below 0.7"
    assert verdict_on(evidence, **limits, subgroups={"sex": ["m"]}).verdict == PASS
    for absent in ({"view": "all"}, {"sex": ["O"]}):
        assert refusals(verdict_on(evidence, **limits, subgroups=absent)) == {"subgroups": THIN}


def test_a_tiny_subgroup_is_thin_and_is_not_named():
    evidence = study()
    evidence.external["b"].images.loc[[0, 1, 598, 599], "sex"] = "Rare"
    verdict = verdict_on(evidence, subgroup_auc_floor=0.7, subgroups={"sex": "all"})
    assert refusals(verdict) == {"subgroups": THIN}
    assert "Rare" not in verdict.model_dump_json()


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (lambda p, _: p**3 / (p**3 + (1 - p) ** 3), FAIL),
        (lambda p, _: p / (p + 4 * (1 - p)), FAIL),
        (lambda p, _: 100 * p, THIN),
    ],
)
def test_scores_that_are_no_probabilities_miss_calibration(change, outcome):
    limits = {key: span for key, span in OPTIONAL.items() if key.startswith("calibration")}
    assert refusals(verdict_on(rescored(change), **limits)) == {"calibration": outcome}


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


def test_the_advised_number_of_positives_settles_a_thin_check():
    def check(patients):
        evidence = study(internal=0.8, auc=0.8, positives=patients, negatives=patients)
        return check_of(verdict_on(evidence, correct_for_looks=False), "external_auc")

    assert check(30).more_positives >= 20
    more = check(60).more_positives
    assert f"about {more} more positives" in check(60).reason
    assert (check(60 + more // 2).outcome, check(60 + more).outcome) == (THIN, PASS)


def test_a_thin_internal_test_set_cannot_show_generalisation():
    verdict = verdict_on(replace(study(), internal=fixed_set(auc=0.9, positives=30)))
    assert refusals(verdict) == {"generalisation": THIN}


def test_a_perfect_auc_has_a_bound_below_one():
    verdict = verdict_on(study(internal=1, auc=1, positives=50), auc_floor=0.95)
    assert refusals(verdict) == {"external_auc": THIN}
    assert check_of(verdict, "external_auc").bound == pytest.approx(0.025 ** (1 / 50))


def test_missing_evidence_never_passes():
    assert verdict_on(replace(study(), external={})).verdict == THIN
    assert verdict_on(replace(study(), internal=None)).verdict == THIN
    assert verdict_on(study(), findings=["mass", "nodule"]).verdict == THIN
    assert verdict_on(study(), cohorts={"mass": ["b", "elsewhere"]}).verdict == THIN
    # One patient gives a figure, and NaN for its variance.
    assert verdict_on(study(positives=1, auc=0.99), min_positives=1, auc_floor=0).verdict == THIN


def test_every_named_cohort_must_pass_and_a_failure_outranks_thin_evidence():
    cohorts = {
        "good": fixed_set(auc=0.9),
        "bad": fixed_set(auc=0.6),
        "thin": fixed_set(auc=0.9, positives=9),
    }
    evidence = replace(study(), external=cohorts)
    assert verdict_on(evidence).verdict == FAIL
    assert verdict_on(evidence, cohorts={"mass": ["good"]}).verdict == PASS


def test_a_cohort_without_negatives_serves_localisation_and_sensitivity():
    cohorts = {
        "a": fixed_set(auc=0.9, boxed=False),
        "b": fixed_set(auc=0.9, negatives=0),
    }
    verdict = verdict_on(replace(study(), external=cohorts))
    assert verdict.verdict == PASS
    assert {check.gate for check in verdict.checks if check.cohort == "b"} == {
        "localisation",
        "operating_point",
    }


def test_gates_left_out_are_listed_with_their_reason():
    waived = {"localisation_floor": None, "localisation_waiver": "triage only"}
    verdict = verdict_on(study(found=0), max_auc_drop=None, **waived)
    assert verdict.verdict == PASS
    assert verdict.not_applied["generalisation"] == "the policy sets no max_auc_drop"
    assert verdict.not_applied["localisation"] == "waived: triage only"
    assert (
        verdict.not_applied["noninferiority"]
        == "there was no champion to compare it with when it was judged"
    )


def test_a_subgroup_gate_is_thin_when_no_films_group_is_known():
    evidence = study()
    evidence.external["b"].images["sex"] = ""
    verdict = verdict_on(evidence, subgroup_auc_floor=0.7, subgroups={"sex": "all"})
    assert refusals(verdict) == {"subgroups": THIN}
