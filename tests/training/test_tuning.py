import math
from statistics import median

import pytest

from cxrgate.errors import InputError
from cxrgate.models.recipe import Recipe, Tuning
from cxrgate.training.loop import Run
from cxrgate.training.records import Point
from cxrgate.training.tuning import open_search, search, tune
from tests.support import CPU, FINDINGS, tiny_model


def tuning(trials, low, high):
    return Tuning(trials=trials, epochs=1, search={"learning_rate": {"low": low, "high": high}})


def peaked_at_a_hundredth(number, settings, report):
    if settings["learning_rate"] > 1:
        raise FloatingPointError
    value = 1 - abs(math.log10(settings["learning_rate"]) + 2) / 10
    for step in (1, 2):
        report(Point(step=step, figures={"auc": value}))
    return value


@pytest.fixture(scope="module")
def record():
    recipe = Recipe(epochs=1, learning_rate=5)
    return search(
        open_search(), tuning(40, 1e-8, 10), recipe, peaked_at_a_hundredth, metric="auc", seed=0
    )


def test_the_recipe_is_tried_first_and_its_divergence_stops_no_other_trial(record):
    assert (record.trials[0].settings, record.trials[0].outcome) == (
        {"learning_rate": 5},
        "diverged",
    )
    assert len(record.trials) == 40


def test_the_search_homes_in_and_prunes_the_hopeless(record):
    misses = [abs(math.log10(trial.settings["learning_rate"]) + 2) for trial in record.trials]
    # Drawing at random would miss by 2.25 decades.
    assert median(misses[20:]) < 1.2
    assert {len(trial.curves) for trial in record.trials if trial.outcome == "pruned"} == {1}


def test_the_winner_replaces_the_recipes_setting_and_nothing_else(record):
    tuned = record.applied_to(tiny_model("chexnet", epochs=7)).recipe
    assert tuned.learning_rate == pytest.approx(0.01, rel=0.5)
    assert tuned.epochs == 7


def test_a_search_in_which_every_real_trial_diverges_says_so(films):
    config = tiny_model("chexnet").model_copy(update={"tuning": tuning(2, 1e29, 1e30)})
    with pytest.raises(InputError, match="Every tuning trial of m diverged"):
        tune(open_search(), config, films, FINDINGS, 0, Run("m", CPU))
