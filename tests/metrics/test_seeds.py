import numpy as np
import pytest

from cxrgate import stats
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError
from cxrgate.metrics.seeds import difference_over_seeds, mean_over_seeds, over_seeds
from cxrgate.report.tables import seed_tables
from cxrgate.study.config import StudyConfig
from tests.support import fixed_cohort, read_params

PATIENTS = 40


def runs(random, seeds, difficulty, *, luck):
    """Each run's figure is a mean over patients, with a true value of 0."""
    own = random.normal(0, 0.5, PATIENTS)
    figures = difficulty + own + random.normal(0, 0.5, (seeds, PATIENTS))
    figures += random.normal(0, luck, (seeds, 1))
    return [stats.Jackknife(one.mean(), (one.sum() - one) / (PATIENTS - 1)) for one in figures]


def test_one_models_interval_is_dbms_with_seeds_for_readers():
    own = runs(np.random.default_rng(0), 4, 0, luck=0.3)
    expected = stats.dbm([[run.pseudovalues for run in own]] * 2, "RRRC").each[0]
    assert vars(mean_over_seeds(own)) == pytest.approx(vars(expected))


@pytest.mark.parametrize("luck", [0, 0.4])
def test_a_differences_interval_covers_the_seeds_where_one_runs_does_not(luck):
    random, held = np.random.default_rng(0), []
    for _ in range(400):
        difficulty = random.normal(0, 1, PATIENTS)
        first, second = (runs(random, seeds, difficulty, luck=luck) for seeds in (3, 5))
        gaps = difference_over_seeds(first, second), stats.paired_jackknife(first[0], second[0])
        held.append([gap.low < 0 < gap.high for gap in gaps])
    repeated, alone = np.mean(held, axis=0)
    assert 0.92 < repeated < 0.99
    assert (alone < 0.6) == bool(luck)


def test_seeds_that_agree_by_luck_leave_the_patients_interval():
    left_out = np.random.default_rng(0).normal(0.7, 0.005, (2, PATIENTS))
    both = mean_over_seeds([stats.Jackknife(0.7, one) for one in left_out])
    assert vars(both) == pytest.approx(vars(stats.Jackknife(0.7, left_out.mean(axis=0)).estimate()))


def test_one_seed_gives_no_interval():
    random = np.random.default_rng(0)
    with pytest.raises(stats.NotEstimableError, match="one seed only"):
        difference_over_seeds(runs(random, 1, 0, luck=0), runs(random, 3, 0, luck=0))


def test_a_lead_that_changes_sign_between_seeds_is_not_shown():
    aucs = {"a": 0.75, "a_2": 0.58, "b": 0.70, "b_2": 0.74}
    made = {run: fixed_cohort(auc=auc, boxed=False) for run, auc in aucs.items()}
    cohort = made["a"][0]
    test_set = TestSet.join(
        cohort, {run: own[1] for run, own in made.items()}, ["mass"], name="away"
    )
    table = over_seeds(test_set, {"a": ["a", "a_2"], "b": ["b", "b_2"]})
    (gap,) = table.dropna(subset="minus").itertuples()
    assert (gap.model, gap.minus, gap.estimate) == ("b", "a", pytest.approx(0.055, abs=0.005))
    assert gap.ci_low < -0.05
    assert table.loc[0, ["model", "ci_low", "ci_high"]].tolist() == ["a", 0, 1]
    (shown,) = seed_tables(table)
    assert shown.headings == ["Finding", "a (2 seeds)", "b (2 seeds)", "b minus a"]


def study_with(**models):
    params = read_params()
    params["models"] |= models
    return StudyConfig.parse(params, origin="params.yaml")


def test_a_repeat_is_the_same_model_on_another_seed_and_a_copy_counts_once():
    first = study_with().seed
    again = {"repeats": "chexnet", "seed": first + 1}
    config = study_with(again=again, copy=again)
    assert config.models["again"].recipe == config.models["chexnet"].recipe
    assert config.seeds == {"chexnet": first, "chexdet": first} | dict.fromkeys(
        ["again", "copy"], first + 1
    )
    assert config.repeats == {"chexnet": ["chexnet", "again"]}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"repeats": "chexnet"}, "Give it a seed, and nothing else"),
        ({"repeats": "chexnet", "seed": 2, "size": 64}, "Give it a seed, and nothing else"),
        ({"repeats": "chexnett", "seed": 2}, 'Did you mean "chexnet"'),
        ({"repeats": "again", "seed": 2}, "is no model of its own"),
    ],
)
def test_a_faulty_repeat_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        study_with(again=entry)
