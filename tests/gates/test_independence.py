import pytest

from cxrgate.data.cohort import Exposure, Shared
from cxrgate.data.tables import SPLITS
from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import Outcome
from tests.gates.support import Given, trained, with_facts
from tests.support import fixed_set

FROM_HOME = {"same_hospital": {"home": ["north"]}}
WAIVER = "A later year, on new scanners"


def exposure(splits=(), **fields):
    every_split = dict.fromkeys(SPLITS, Shared()) | dict(splits)
    return Exposure(hospitals=[], splits=every_split, **fields)


def check_of(exposure, training_cohorts=("home",), **keys):
    evidence = Given({"b": fixed_set(auc=0.9)}, **trained({"b": exposure}, training_cohorts))
    verdict = evidence.judged(Policy(findings=["mass"], auc_floor=0.7, **keys))
    check = next(check for check in verdict.checks if check.gate == "independence")
    return check.outcome, check.reason


def test_a_cohort_with_nothing_in_common_passes():
    reason = "no film, patient or pretraining set was found in common"
    assert check_of(exposure()) == (Outcome.PASS, reason)
    assert check_of(exposure(), same_hospital_waiver=WAIVER) == (Outcome.PASS, reason)


@pytest.mark.parametrize(
    ("split", "shared", "said"),
    [
        ("train", Shared(films=1200, patients=1), "1,200 films and 1 patient with the training"),
        ("validation", Shared(films=1), "1 film with the validation"),
        ("test", Shared(films=48), "48 films with the internal test"),
        ("test", Shared(patients=2), "2 patients with the internal test"),
    ],
)
def test_films_or_patients_of_any_split_fail_whatever_the_waiver(split, shared, said):
    outcome, reason = check_of(exposure({split: shared}, **FROM_HOME), same_hospital_waiver=WAIVER)
    assert outcome == Outcome.FAIL
    assert reason == f"it shares {said} split"


def test_the_training_hospital_is_external_only_with_a_waiver_that_is_quoted():
    outcome, reason = check_of(exposure(**FROM_HOME))
    assert outcome == Outcome.FAIL
    assert "training hospital (north), and gates.same_hospital_waiver" in reason
    assert check_of(exposure(**FROM_HOME), same_hospital_waiver=WAIVER)[0] == Outcome.PASS
    assert WAIVER in caveats_of({"b": exposure(**FROM_HOME)}, waivers={"same_hospital": WAIVER})[0]


def test_an_extra_cohorts_hospital_counts_only_for_a_model_that_learned_from_it():
    from_extra = exposure(same_hospital={"extra": ["south"]})
    assert check_of(from_extra)[0] == Outcome.PASS
    assert check_of(from_extra, ["home", "extra"])[0] == Outcome.FAIL


def caveats_of(exposures, **keys):
    cohorts = dict.fromkeys(exposures, fixed_set(auc=0.9))
    evidence = Given(cohorts, **trained(exposures))
    verdict = evidence.judged(Policy(findings=["mass"], auc_floor=0.7, **keys))
    assert verdict.verdict == Outcome.PASS
    return verdict.caveats


def test_a_pass_says_what_was_waived_and_which_cohorts_overlap():
    overlapping = {
        "b": exposure(external={"c": Shared(films=80)}, **FROM_HOME),
        "c": exposure(external={"b": Shared(films=80)}),
    }
    plain = caveats_of({"b": exposure(), "c": exposure()}, same_hospital_waiver=WAIVER)
    assert caveats_of(overlapping, same_hospital_waiver=WAIVER) == [
        "External films come from a hospital that it learned from (b), which the policy waives: "
        f'"{WAIVER}".',
        "b shares 80 films with c, so the two are not separate evidence.",
        *plain,
    ]


def test_a_leak_in_a_cohort_that_is_not_gated_is_said_beside_its_figures():
    exposures = {"b": exposure(), "c": exposure({"train": Shared(films=2)})}
    said = "c is not independent, and was not gated: it shares 2 films with the training split."
    assert said in caveats_of(exposures, cohorts={"mass": ["b"]})


def test_a_pass_says_that_a_hospital_which_nobody_named_was_not_checked():
    outcome, reason = check_of(exposure(without_hospital=["home", "b"]))
    assert outcome == Outcome.PASS
    assert reason.endswith("another hospital was not checked: set `hospital` on home and b")


def test_a_pass_claims_nothing_of_patients_who_have_no_ids():
    nameless = with_facts(fixed_set(auc=0.9), names_patients=False)
    provenance = trained({"b": exposure(without_hospital=["b"])})
    policy = Policy(findings=["mass"], auc_floor=0.7)
    verdict = Given({"b": nameless}, **provenance).judged(policy)
    assert any(one.reason.startswith("no film or pretraining set") for one in verdict.checks)
    assert {
        "Whether b is another hospital was not checked.",
        "Without patient ids, b could not be searched for shared patients.",
    } < set(verdict.caveats)


@pytest.mark.parametrize(
    ("declared", "outcome"),
    [
        ("St. Mary's", Outcome.FAIL),
        ("Saint Marys Hospital, 2019 to 2021", Outcome.FAIL),
        ("St. Luke's", Outcome.PASS),
        ("West Marysville", Outcome.PASS),
    ],
)
@pytest.mark.parametrize("key", ["declared", "pretrained_on"])
def test_a_hospital_is_known_in_any_spelling(key, declared, outcome):
    at_st_marys = exposure().model_copy(update={"hospitals": ["st_marys"]})
    sources = {"is_imported": True, "declared": []} | {key: [declared]}
    evidence = Given({"b": fixed_set(auc=0.9)}, **trained({"b": at_st_marys}, (), **sources))
    assert evidence.judged(Policy(findings=["mass"], auc_floor=0.7)).verdict == outcome
