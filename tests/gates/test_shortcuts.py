from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cxrgate
from cxrgate.audit.figures import as_figures
from cxrgate.gates.policy import Policy
from tests.gates.support import FAIL, PASS, THIN, Given, check_of
from tests.support import fixed_cohort, fixed_set, joined


def with_transplants(share, shift=1.0, parts=(), **row):
    counts = {"finding": "mass"} | dict.fromkeys(
        ["n_pos", "n_neg", "patients_pos", "patients_neg"], 99
    )
    rows = [
        counts | {"metric": metric, "estimate": size, "ci_low": size - 0.1, "ci_high": size + 0.1}
        for metric, size in [("transplant_share", share), ("transplant_shift", shift), *parts]
    ]
    cohort, predictions = fixed_cohort(auc=0.9)
    audited = replace(predictions, reliance=as_figures([rows[0] | row, *rows[1:]]))
    return Given({"b": joined(cohort, audited)}, can_run=True)


def by_default(evidence, **policy):
    return evidence.judged(Policy(findings=["mass"], auc_floor=0.75, **policy))


def test_reliance_fails_a_policy_that_says_nothing_of_it_and_names_the_repair():
    verdict = by_default(with_transplants(0.5, blocks=True, shortcut="a marker"))
    check = check_of(verdict, "shortcuts")
    assert (verdict.verdict, check.bound) == (FAIL, pytest.approx(0.4))
    assert "leans on a marker. A transplant carries 50% (40% to 60%)" in check.reason
    assert "recipe.repair.nuisances" in check.reason


def test_a_refusal_quotes_the_share_of_the_part_that_it_names():
    parts = [("share_from_surround", 0.28), ("share_from_detail", 0.15)]
    verdict = by_default(with_transplants(0.53, parts=parts, blocks=True, shortcut="a marker"))
    said = "surround carries 28% (18% to 38%) of the class gap, and one of all four parts 53%"
    assert said in check_of(verdict, "shortcuts").reason


def test_a_pass_says_what_was_not_ruled_out_and_what_was_not_tested():
    verdict = by_default(with_transplants(0.25))
    assert verdict.verdict == PASS
    assert "up to 35% is not ruled out" in check_of(verdict, "shortcuts").reason
    assert any("rules out no other kind" in caveat for caveat in verdict.caveats)


def test_a_large_share_of_a_small_gap_is_judged_on_its_shift():
    check = check_of(by_default(with_transplants(0.5, shift=0.2)), "shortcuts")
    assert (check.outcome, check.estimate) == (PASS, 0.2)


def test_a_waiver_lets_it_through_and_stands_in_the_verdict():
    evidence = with_transplants(0.5, blocks=True, shortcut="a marker")
    verdict = by_default(evidence, shortcuts_waiver="it reads tubes", confounders=["view"])
    assert (verdict.verdict, verdict.not_applied["shortcuts"]) == (PASS, "waived: it reads tubes")


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        (with_transplants(np.nan, reason="fewer than 10 patients"), "fewer than 10 patients"),
        (Given({"b": fixed_set(auc=0.9)}, can_run=True), "no transplants"),
    ],
)
def test_a_model_that_can_be_run_must_have_been_audited(evidence, cause):
    verdict = by_default(evidence)
    assert (verdict.verdict, cause in check_of(verdict, "shortcuts").reason) == (THIN, True)
    waived = by_default(evidence, waivers={"audit": "a pilot"})
    assert (waived.verdict, cause in waived.not_applied["shortcuts"]) == (PASS, True)


def checked(*, reads, agreement=0.85, change=lambda view, ill: view, column="view"):
    """Gate scores that move by 2 for the disease, and by `reads` for an AP view."""
    random = np.random.default_rng(0)
    ill = np.arange(1200) < 400
    is_ap = random.random(1200) < np.where(ill, agreement, 1 - agreement)
    films = pd.DataFrame({"image_id": range(1200)})
    view = change(pd.Series(np.where(is_ap, "AP", "PA")), ill)
    return cxrgate.check(
        {"findings": ["mass"], "auc_floor": 0.6, "confounders": [column]},
        films.assign(mass=ill.astype(int)),
        films.assign(mass=2 * ill + reads * is_ap + random.normal(size=1200)),
        images=films.assign(patient_id=range(1200), view=view),
    )


@pytest.mark.parametrize(
    ("design", "outcome", "words"),
    [
        ({"reads": 2}, FAIL, "recipe.repair.balance: [view]"),
        ({"reads": 2, "column": "View"}, FAIL, "view (AP on 8"),
        ({"reads": 0}, PASS, "is not ruled out"),
        ({"reads": 2, "agreement": 0.5}, PASS, "is not ruled out"),
        ({"reads": 8, "agreement": 0.99}, FAIL, "only other data can help"),
        ({"reads": 2, "agreement": 1}, THIN, "goes with the label on every film"),
        ({"reads": 2, "change": lambda view, _: view.mask(view.index % 2 > 0)}, FAIL, "leans on"),
        ({"reads": 2, "change": lambda view, _: view.mask(view.index % 99 > 0)}, THIN, "known for"),
        ({"reads": 2, "change": lambda view, ill: view.where(ill)}, THIN, "and 0 negative"),
        ({"reads": 2, "change": lambda view, _: view.where(view == "AP")}, THIN, "Fill in"),
        ({"reads": 0, "change": lambda view, _: "PA"}, PASS, "only one value"),
        ({"reads": 0, "column": "veiw"}, THIN, 'Write "view"'),
        ({"reads": 0, "column": "drain"}, THIN, "Add that column"),
    ],
)
def test_a_named_confounder_is_judged_from_scores_alone(design, outcome, words):
    verdict = checked(**design)
    assert verdict.verdict == outcome
    assert words in check_of(verdict, "shortcuts").reason
    assert any("score files cannot be probed" in caveat for caveat in verdict.caveats)


def test_only_the_internal_set_may_go_without_a_named_confounder():
    away, home = fixed_set(auc=0.9), fixed_set(auc=0.9)
    del home.images["sex"]
    verdict = by_default(Given({"b": away}, home), confounders=["sex"])
    assert verdict.verdict == PASS
    assert "internal could not show whether mass leans on sex." in verdict.caveats
    assert by_default(Given({"b": home}, away), confounders=["sex"]).verdict == THIN


def test_another_cohort_does_not_answer_for_one_where_the_column_is_the_label():
    away, home = fixed_set(auc=0.9), fixed_set(auc=0.9)
    away.images["view"], home.images["view"] = np.repeat(["AP", "PA"], 300), "PA"
    assert by_default(Given({"b": away}, home), confounders=["view"]).verdict == THIN


def test_a_model_that_cannot_be_probed_is_not_held_up():
    evidence = Given({"b": fixed_set(auc=0.9)}, can_run=False)
    assert by_default(evidence).verdict == PASS


def test_view_refuses_a_published_models_edema_and_consolidation_and_not_its_cardiomegaly(shared):
    folder = shared / "data"
    truth, scores, images = (
        pd.read_csv(folder / name).rename(columns={"Image Index": "image_id"})
        for name in (
            "predictions/chexnet_truth.csv.gz",
            "predictions/chexnet_preds.csv.gz",
            "labels/nih/Data_Entry_2017_v2020.csv.gz",
        )
    )
    findings = ["edema", "consolidation", "cardiomegaly"]
    verdict = cxrgate.check(
        {"findings": findings, "auc_floor": 0.75, "confounders": ["view"]},
        truth,
        scores.rename(columns=lambda name: name.removeprefix("prob_")),
        images=images[["image_id", "Patient ID", "View Position"]],
    )
    checks = verdict.to_frame().query("gate == 'shortcuts'").set_index("finding")
    assert checks.loc[findings, "outcome"].tolist() == [FAIL, FAIL, PASS]


def test_no_wording_can_change_a_verdict(monkeypatch):
    monkeypatch.setattr("cxrgate.gates.wording._Wording.format", lambda *_, **__: "Reworded.")
    away, home = fixed_set(auc=0.9), fixed_set(auc=0.9)
    away.images["view"], home.images["view"] = np.repeat(["AP", "PA"], 300), "PA"
    verdict = by_default(Given({"b": away}, home), confounders=["view"])
    assert (verdict.verdict, verdict.checks[0].reason) == (THIN, "Reworded.")
