"""Several candidates in one `check`, and the page that ranks them. All scores are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import cxrgate
from cxrgate.data.cohort import Cohort
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import CORNERS
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError
from cxrgate.gates.verdict import Look, Verdict
from cxrgate.metrics.figures import Figures
from tests.report.browser import LAPTOP, read_on_both_screens

POLICY = {"findings": ["mass"], "auc_floor": 0.7}
LONG = "St_Bartholomew_and_the_Royal_London_Hospitals_emergency_department_2025_export"
FILMS = 1200
TRUTH = pd.DataFrame({"image_id": range(FILMS), "mass": (np.arange(FILMS) % 4 == 0).astype(int)})
TRUTH["patient_id"] = TRUTH["image_id"]


def scores(auc, seed, truth=TRUTH):
    noise = np.random.default_rng(seed).normal(size=len(truth))
    shift = 2**0.5 * special.ndtri(auc) * truth["mass"]
    return truth[["image_id"]].assign(mass=special.expit(noise + shift - 1))


VENDORS = {"poor": scores(0.6, 0), "fair": scores(0.82, 1), "best": scores(0.93, 2)}


@pytest.mark.parametrize("order", [1, -1])
def test_the_best_model_that_passes_wins_in_any_order(order, tmp_path):
    choice = cxrgate.check(POLICY, TRUTH, dict(list(VENDORS.items())[::order]), out=tmp_path)
    assert (choice.winner, choice.verdict) == ("best", "pass")
    outcomes = {name: own.verdict for name, own in choice.verdicts.items()}
    assert list(outcomes.items()) == [("best", "pass"), ("fair", "pass"), ("poor", "fail")]
    assert {own.look for own in choice.verdicts.values()} == {Look(candidates=3)}
    assert Verdict.load(tmp_path / "verdict.json") == choice.verdicts["best"]
    assert list(pd.read_csv(tmp_path / "ranking.csv")["model"]) == list(outcomes)


def test_a_higher_auc_does_not_win_if_its_threshold_is_refused():
    thresholds = {"best": {"mass": 0.99}, "fair": {"mass": 0.4}}
    assert cxrgate.check(POLICY, TRUTH, VENDORS, thresholds=thresholds).winner == "fair"


def test_nobody_wins_if_nobody_passes_and_an_earlier_winner_is_removed(tmp_path):
    cxrgate.check(POLICY, TRUTH, VENDORS, out=tmp_path)
    others = {"a": scores(0.6, 3), "b": scores(0.55, 4)}
    choice = cxrgate.check(POLICY, TRUTH, others, out=tmp_path)
    assert (choice.winner, choice.verdict, choice.look.number) == (None, "fail", 2)
    assert {path.stem for path in (tmp_path / "candidates").glob("*.json")} == {"a", "b"}


def test_the_same_candidates_again_take_no_new_look(tmp_path):
    first, again = (cxrgate.check(POLICY, TRUTH, VENDORS, out=tmp_path) for _ in range(2))
    assert first.verdicts == again.verdicts


def test_each_candidate_must_match_the_champion():
    choice = cxrgate.check(POLICY, TRUTH, VENDORS | {"champion": scores(0.92, 5)})
    assert [name for name, own in choice.verdicts.items() if own.passed] == ["best"]


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ({"champoin": VENDORS["fair"]}, {}, 'Write "champion"'),
        ({"Best": VENDORS["fair"]}, {}, "only in letter case"),
        ({"../x": VENDORS["fair"]}, {}, "not a usable name"),
        ({}, {"thresholds": {"mass": 0.5}}, "must name whose"),
        ({}, {"thresholds": {"bset": {"mass": 0.5}}}, "is no candidate"),
        ({}, {"validation_truth": TRUTH, "validation_scores": TRUTH}, "must name whose"),
    ],
)
def test_names_that_could_be_mixed_up_are_refused(given, options, message):
    with pytest.raises(InputError, match=message):
        cxrgate.check(POLICY, TRUTH, VENDORS | given, **options)


def test_the_page_opens_with_the_ranking_and_names_ties_and_twins(tab, tmp_path):
    best = VENDORS["best"]
    vendors = VENDORS | {LONG: scores(0.82, 6), "copy": best.assign(mass=best["mass"] / 2)}
    options = {"thresholds": {"best": {"mass": 0.5}}, "prevalence": 0.04}
    cxrgate.check(POLICY, TRUTH, vendors, out=tmp_path, **options)
    read_on_both_screens(tab, tmp_path / "comparison.html")
    assert tab.inner_text("h1") == "best ranks first of the 4 that passed"
    links = tab.locator(".ranking a").all()
    assert all((tmp_path / link.get_attribute("href")).is_file() for link in links)
    level = tab.locator(".ranking td:nth-child(4)").all_inner_texts()
    by_name = dict(zip((link.inner_text() for link in links), level, strict=True))
    assert (by_name["best"], by_name["fair"], by_name["poor"]) == ("copy", LONG, "none")
    assert "best and copy give the same scores" in tab.inner_text(".twins")
    assert "flattered" in tab.inner_text("body")
    missed = 40 * (best["mass"][TRUTH["mass"] == 1] < 0.5).mean()
    assert tab.locator(".figures td").nth(1).inner_text().startswith(f"{missed:.1f}")
    lines = tab.locator(".charts polyline").all()
    assert len({line.get_attribute("stroke-dasharray") for line in lines}) == len(lines) == 4


@pytest.mark.parametrize(
    ("aucs", "heading"),
    [
        (np.linspace(0.62, 0.89, 10), "vendor_9 ranks first of the 5 that passed"),
        ([0.6, 0.9], "Only vendor_1 passed, of 2 candidates"),
        ([0.6, 0.55], "None of the 2 candidates passed"),
    ],
)
def test_the_whole_ranking_is_on_the_first_screen(tab, tmp_path, aucs, heading):
    vendors = {f"vendor_{number}": scores(auc, number) for number, auc in enumerate(aucs)}
    cxrgate.check(POLICY, TRUTH, vendors, out=tmp_path)
    read_on_both_screens(tab, tmp_path / "comparison.html")
    assert (tab.inner_text("h1"), tab.locator(".ranking a").count()) == (heading, len(aucs))
    box = tab.locator(".ranking").bounding_box()
    assert box["y"] + box["height"] <= LAPTOP["height"]


@pytest.mark.parametrize("is_corrected", [True, False])
def test_the_page_claims_an_allowance_for_luck_only_if_one_was_made(tmp_path, is_corrected):
    cxrgate.check(POLICY | {"correct_for_looks": is_corrected}, TRUTH, VENDORS, out=tmp_path)
    assert ("Each verdict allows" in (tmp_path / "comparison.html").read_text()) == is_corrected


def test_the_interval_at_a_common_sensitivity_covers_the_true_specificity():
    truth = TRUTH[:400]
    long = truth.melt("image_id", ["mass"], "finding", "label")
    cohort = Cohort(truth, long, pd.DataFrame(columns=["image_id", "finding", *CORNERS]))
    true = special.ndtr(2**0.5 * special.ndtri(0.9) - special.ndtri(0.9))
    covered = []
    for seed in range(100):
        output = Predictions(scores(0.9, seed, truth).melt("image_id", None, "finding", "score"))
        cases = TestSet.join(cohort, {"m": output}, ["mass"])["mass"]
        found, cleared = Figures(cases, "m").at_sensitivity(0.9)
        assert found.value == pytest.approx(0.9)
        covered.append(cleared.low <= true <= cleared.high)
    assert np.mean(covered) >= 0.92


def with_case_mix(share_with_other, seed):
    """A model that mistakes effusions for masses, and is the same model everywhere."""
    random = np.random.default_rng(seed)
    truth = TRUTH.assign(image_id=TRUTH["image_id"] + seed * FILMS)
    truth["effusion"] = (random.random(FILMS) < share_with_other).astype(int)
    shift = np.where(truth["mass"], 2.2, 1.5 * truth["effusion"])
    return truth, truth[["image_id"]].assign(mass=special.expit(random.normal(size=FILMS) + shift))


def test_case_mix_is_named_where_it_explains_a_drop_and_changes_no_verdict():
    (home, at_home), (away, there) = with_case_mix(0, 0), with_case_mix(0.6, 1)
    policy = {"findings": ["mass"], "max_auc_drop": 0.05}

    def verdict_on(output):
        return cxrgate.check(policy, away, output, internal_truth=home, internal_scores=at_home)

    mixed, worse = verdict_on(there), verdict_on(scores(0.78, 7, away))
    assert mixed.verdict == worse.verdict == "fail"
    (note,) = (note for note in mixed.notes if note.code == "case_mix")
    assert abs(note.values["adjusted"]) < 0.03 < 0.1 < note.values["drop"]
    assert "case_mix" not in [note.code for note in worse.notes]
    aucs = cxrgate.evaluate(away, {"m": there}).extra_tables["case_mix"].set_index("negatives")
    assert aucs["auc"].to_dict() == pytest.approx(
        {"healthy": 0.94, "other findings": 0.69}, abs=0.03
    )
