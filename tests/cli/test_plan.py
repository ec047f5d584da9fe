import pytest

from cxrgate import stats
from cxrgate.errors import InputError
from cxrgate.gates.policy import Policy
from cxrgate.gates.simulation import Expectation, chances_of_passing
from cxrgate.gates.verdict import Look
from tests.support import cxrgate


def test_plan_gives_the_counts_for_a_floor_and_a_margin():
    printed = cxrgate("plan", "--auc=0.85", "--floor=0.75", "--margin=0.05", "--power=0.9")
    assert f"0.75 needs about {stats.positives_for_floor(0.85, 0.75, power=0.9)} pos" in printed
    assert f"0.05 needs about {stats.positives_for_margin(0.85, 0.05, power=0.9)} pos" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Give --floor"),
        ("--floor=0.9", "between the floor and 1"),
        ("--margin=0", "margin above 0"),
        ("--floor=0.7 --power=80", "power must be"),
        ("--floor=0.7 --negatives-per-positive=0", "needs negatives"),
    ],
)
def test_an_impossible_plan_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        cxrgate("plan", "--auc=0.8", *options.split())


def test_a_whole_policy_is_harder_to_pass_than_its_floor():
    def chance(findings=("mass",), **limits):
        policy = Policy(findings=findings, auc_floor=0.75, **limits)
        model = Expectation(auc=0.86, internal_auc=0.86, lesion_sensitivity=None, correlation=0.5)
        size = {"positives": stats.positives_for_floor(0.86, 0.75)}
        size["negatives"] = size["positives"]
        return chances_of_passing(policy, model, **size, cohorts=1, look=Look(), studies=100)

    alone = chance().of_policy
    assert alone == pytest.approx(0.8, abs=0.1)
    assert chance(findings=["mass", "nodule"]).of_policy == pytest.approx(alone**2)
    assert chance(max_auc_drop=0.1).of_policy < alone - 0.1


def test_plan_names_the_gates_that_it_could_not_simulate(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("findings: [mass]\nauc_floor: 0.75\nlocalisation_floor: 0.5\n")
    printed = cxrgate("plan", "--auc=0.99", f"--policy={policy}", "--positives=50")
    assert "100%" in printed
    assert "not simulated: independence, localisation" in " ".join(printed.split())
