from dataclasses import replace

import pytest

from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import Look, Verdict
from cxrgate.gates.wording import Say
from tests.gates.support import FAIL, PASS, THIN, check_of, study, verdict_on
from tests.support import fixed_cohort, fixed_set, joined


def with_cohort(name, cohort):
    evidence = study()
    return replace(evidence, external={**evidence.external, name: cohort})


@pytest.mark.parametrize(
    ("design", "opening"),
    [
        ({}, "Passed all"),
        ({"found": 0.52}, "Not yet shown to pass 1 of the"),
        ({"found": 0}, "Failed 1 of the"),
    ],
)
def test_the_headline_counts_the_gates_that_were_applied_and_those_that_were_not(design, opening):
    verdict = verdict_on(study(**design))
    unrun = len(verdict.not_applied)
    assert verdict.headline == f"{opening} 6 tests that were run. {unrun} were not run."


def test_a_headline_does_not_end_on_a_pass_if_no_performance_was_tested():
    unset = dict.fromkeys(["auc_floor", "localisation_floor"])
    verdict = verdict_on(study(), **unset, max_auc_drop=None, noninferiority_margin=0.05)
    assert not verdict.passed
    assert "but a finding's performance went untested" in verdict.headline


def test_a_cohort_that_the_policy_passes_over_is_named_with_its_figure():
    evidence = with_cohort("bad", fixed_set(auc=0.6))
    verdict = verdict_on(evidence, cohorts={"mass": ["b"]})
    (said,) = verdict.caveats
    assert verdict.verdict == PASS
    assert said.startswith("bad was not gated")
    assert "the AUC for mass is 0.600" in said


def test_a_cohort_that_labels_no_gated_finding_is_named_and_holds_the_pass_up():
    unlabelled = joined(*fixed_cohort(auc=0.9), ["nodule"])
    evidence = with_cohort("c", unlabelled)
    assert verdict_on(evidence).caveats == ["c was not gated for mass, for want of labels."]
    assert verdict_on(evidence).verdict == THIN
    assert verdict_on(evidence, cohorts={"mass": ["b"]}).verdict == PASS
    assert verdict_on(evidence, waivers={"unjudged_cohorts": "for nodules"}).verdict == PASS


def test_a_hospital_without_boxes_is_named_where_another_passes_localisation():
    verdict = verdict_on(with_cohort("c", fixed_set(auc=0.9, boxed=False)))
    assert verdict.caveats == [
        "Localisation was not tested on the positive films of c that have no box: "
        "300 of 300 for mass."
    ]


@pytest.mark.parametrize(
    ("limits", "thresholds", "outcome"),
    [
        ({"localisation_floor": 0.5}, {}, PASS),
        ({}, {}, THIN),
        ({}, {"mass": 0.5}, PASS),
        ({"sensitivity_floor": 0.6}, {"mass": 0.5}, PASS),
    ],
)
def test_a_cohort_without_negatives_must_test_something(limits, thresholds, outcome):
    evidence = replace(with_cohort("c", fixed_set(auc=0.9, negatives=0)), thresholds=thresholds)
    verdict = evidence.judged(Policy(findings=["mass"], auc_floor=0.75, **limits))
    assert verdict.verdict == outcome
    assert "c has no negatives for mass, so it gives no AUC." in verdict.caveats


def test_caveats_and_the_look_are_stored(tmp_path):
    verdict = verdict_on(replace(study(), look=Look(number=2), notes=[Say.EARLY_LABELS()]))
    verdict.save(tmp_path / "verdict.json")
    stored = Verdict.load(tmp_path / "verdict.json")
    assert (stored.look.number, stored.notes[0]) == (2, Say.EARLY_LABELS())
    assert stored.model_dump() == verdict.model_dump()


def test_more_patients_are_not_advised_while_another_figure_misses_its_limit():
    def floor(**design):
        return check_of(verdict_on(study(internal=0.78, auc=0.78, **design)), "external_auc")

    assert floor().more_positives
    assert "would settle it" in floor().reason
    hopeless = floor(found=0.1)
    assert (hopeless.outcome, hopeless.more_positives) == (THIN, None)
    assert "settle" not in hopeless.reason


def test_more_external_patients_are_not_advised_where_the_internal_set_is_too_small():
    at_home = fixed_set(auc=0.9, positives=50, negatives=50)
    verdict = verdict_on(replace(study(auc=0.83), internal=at_home))
    drop = check_of(verdict, "generalisation")
    assert (drop.outcome, drop.more_positives) == (THIN, None)
    assert "without a larger internal test set" in drop.reason


def test_a_failure_outranks_a_look_and_is_not_softened_by_it():
    evidence = replace(study(internal=0.7, auc=0.7), look=Look(candidates=11))
    assert verdict_on(evidence, correct_for_looks=True).verdict == FAIL


@pytest.mark.parametrize("look", [Look(candidates=11), Look(number=3)])
def test_many_looks_tighten_the_bounds_unless_the_policy_turns_that_off(look):
    evidence = study(internal=0.795, auc=0.795)
    assert verdict_on(evidence, correct_for_looks=True).verdict == PASS
    again = replace(evidence, look=look)
    assert verdict_on(again).verdict == THIN
    uncorrected = verdict_on(again, correct_for_looks=False)
    assert uncorrected.verdict == PASS
    assert "The bounds do not allow for that" in uncorrected.caveats[-1]


def test_no_number_of_looks_spends_more_than_three_and_a_half_in_a_hundred():
    assert sum(Look(number=number).alpha for number in range(1, 2000)) < 0.035
