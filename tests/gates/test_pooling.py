from dataclasses import replace

import pytest

from cxrgate import stats
from cxrgate.data.cohort import Exposure, Shared
from cxrgate.errors import InputError
from cxrgate.gates.gate import Rival
from cxrgate.gates.policy import Policy
from cxrgate.stats.pooling import random_effects_auc
from tests.gates.support import (
    FAIL,
    PASS,
    THIN,
    Given,
    check_of,
    refusals,
    study,
    trained,
    verdict_on,
)
from tests.support import fixed_set

POOL = {"pool": ["a", "b", "c"], "max_auc_drop": None}


def small_sites(*aucs, positives=(22, 30, 36), **design):
    sites = {
        name: fixed_set(auc=auc, positives=count, negatives=90, **design)
        for name, auc, count in zip("abc", aucs, positives, strict=True)
    }
    return replace(study(), external=sites)


def test_three_sites_with_88_positives_pass_together_and_never_alone():
    evidence = small_sites(0.9, 0.91, 0.92)
    assert verdict_on(evidence).verdict == THIN
    verdict = verdict_on(evidence, **POOL, sensitivity_floor=0.6)
    assert (verdict.verdict, verdict.cohorts) == (PASS, ["a", "b", "c"])
    for gate in ("evidence", "localisation", "operating_point"):
        assert check_of(verdict, gate).positives == 88


@pytest.mark.parametrize(("auc", "outcome"), [(0.55, FAIL), (0.72, THIN)])
def test_one_bad_site_does_not_hide_among_good_ones(auc, outcome):
    verdict = verdict_on(small_sites(auc, 0.97, 0.97), **POOL)
    (alone,) = (one for one in verdict.checks if one.cohort == "a")
    assert (verdict.verdict, alone.outcome) == (outcome, outcome)


def test_a_site_too_small_to_show_that_it_is_bad_holds_the_pool_up():
    verdict = verdict_on(small_sites(0.95, 0.95, 0.95, positives=(4, 40, 44)), **POOL)
    assert refusals(verdict) == {"pooling": THIN}


def test_a_pooled_site_that_is_missing_is_thin_evidence():
    verdict = verdict_on(small_sites(0.95, 0.95, 0.95), **POOL | {"pool": ["a", "b", "c", "d"]})
    assert refusals(verdict) == {"pooling": THIN}


def test_the_champion_is_compared_on_the_pooled_films():
    better = small_sites(0.99, 0.99, 0.99).external
    evidence = replace(small_sites(0.9, 0.9, 0.9), rivals={Rival("it"): better})
    verdict = verdict_on(evidence, **POOL, noninferiority_margin=0.05)
    assert refusals(verdict) == {"noninferiority": FAIL}


def test_a_policy_that_pools_nothing_is_not_said_to_have_skipped_a_gate():
    assert "pooling" not in verdict_on(study()).not_applied
    assert verdict_on(Given({}), **POOL).verdict == THIN


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"auc_floor": None, "max_auc_drop": 0.1}, "judged against auc_floor"),
        ({"pool": ["a", "a"]}, "twice"),
        ({"cohorts": {"mass": ["a"]}}, "both cohorts and pool"),
    ],
)
def test_a_pool_that_contradicts_its_policy_is_refused(settings, message):
    policy = {"findings": ["mass"], "auc_floor": 0.75, "pool": ["a", "b"]} | settings
    with pytest.raises(InputError, match=message):
        Policy.parse(policy, origin="policy")


def test_the_interval_widens_with_the_hospitals_differences_and_survives_a_perfect_one():
    def pooled(*aucs):
        figures = [stats.Estimate.symmetric(auc, 0.02 * (auc < 1)) for auc in aucs]
        return random_effects_auc(figures, [30] * len(aucs))

    alike, unlike = pooled(0.85, 0.85, 0.85), pooled(0.75, 0.85, 0.92)
    assert (alike.value, alike.se) == pytest.approx((0.85, 0.02 / 3**0.5))
    assert unlike.low < alike.low - 0.1
    assert 0.9 < pooled(0.9, 0.9, 1).value < pooled(0.9, 0.9, 1).high < 1


def test_hospitals_that_share_films_cannot_be_pooled():
    def exposure(**shared):
        return Exposure(hospitals=[], external=shared)

    exposures = {
        "a": exposure(c=Shared(films=9)),
        "b": exposure(),
        "c": exposure(a=Shared(films=9)),
    }
    elsewhere = trained(exposures, (), is_imported=True, declared=["elsewhere"])
    verdict = verdict_on(replace(small_sites(0.9, 0.91, 0.92), **elsewhere), **POOL)
    assert refusals(verdict) == {"pooling": THIN}
    assert "a shares 9 films with c, so the two are not separate evidence." in verdict.caveats
