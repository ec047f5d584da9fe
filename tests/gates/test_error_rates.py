import pytest

from benchmarks.gate_error_rates import SCENARIOS, pass_rates


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda one: f"{one.title} {one.at_limit}")
def test_a_model_at_the_limit_seldom_passes_though_its_patients_are_clustered(scenario):
    passed, by_estimate = pass_rates(scenario, scenario.at_limit, films_each=3, studies=300)
    assert passed <= 0.05
    assert 0.35 < by_estimate < 0.65
