import pytest

from benchmarks.gate_error_rates import FLOOR, HABITS, SCENARIOS, pass_rates, promotion_rate
from benchmarks.rare_findings import binormal, error_rates


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda one: f"{one.title} {one.at_limit}")
def test_a_model_at_the_limit_seldom_passes_though_its_patients_are_clustered(scenario):
    passed, by_estimate = pass_rates(scenario, scenario.at_limit, films_each=3, studies=300)
    assert passed <= 0.05
    assert 0.35 < by_estimate < 0.65


@pytest.mark.parametrize("habit", ["Eleven candidates", "Adding positives as advised"])
def test_the_correction_for_looks_stops_a_habit_from_promoting_a_model_at_the_floor(habit):
    plain, corrected = (
        promotion_rate(HABITS[habit], FLOOR, corrected=setting, studies=200)[0]
        for setting in (False, True)
    )
    assert corrected <= 0.045 < plain


def test_a_rare_finding_at_the_floor_passes_no_more_often_than_a_common_one():
    ours, plain = error_rates(binormal(0.9), 0.9, studies=1500)
    assert ours <= 0.03 < plain
