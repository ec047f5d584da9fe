"""The gate against radiologists. Readers and scores are synthetic."""

import numpy as np
import pandas as pd
import pytest

import cxrgate
from benchmarks.readers import false_passes
from cxrgate.stats.readers import Reading, lead_over_reader
from tests.gates.test_choice import FILMS, TRUTH, scores
from tests.report.browser import read_on_both_screens

POLICY = {"findings": ["mass"], "reader_margin": 0.05}


def reads_of(readers, accuracy=0.8):
    right = np.random.default_rng(9).random((readers, FILMS)) < accuracy
    return pd.concat(
        TRUTH[["image_id"]].assign(reader=f"r{number}", mass=(own == TRUTH["mass"]).astype(int))
        for number, own in enumerate(right)
    )


def majority_of(reads):
    return TRUTH.assign(mass=(reads.groupby("image_id")["mass"].mean() > 0.5).astype(int))


def check_on(model, reads, truth=TRUTH, **options):
    verdict = cxrgate.check(POLICY, truth, model, readers=reads, **options)
    (check,) = (check for check in verdict.checks if check.gate == "readers")
    return check


@pytest.mark.parametrize(("auc", "outcome"), [(0.95, "pass"), (0.8, "fail")])
def test_a_model_is_held_to_the_readers_sensitivity_at_their_specificity(auc, outcome):
    reads = reads_of(3).assign(in_panel=0)
    check = check_on(scores(auc, 0), reads)
    # By the binormal curve, at a specificity of 0.8.
    assert check.estimate == pytest.approx({0.95: 0.13, 0.8: -0.16}[auc], abs=0.04)
    assert check.outcome == outcome
    assert check_on(scores(auc, 0), reads.sample(frac=1, random_state=0)) == check


@pytest.mark.parametrize(
    ("reads", "truth", "code"),
    [
        (None, TRUTH, "no_reads"),
        (reads_of(1), TRUTH, "too_few_readers"),
        (reads_of(2), majority_of(reads_of(2)), "too_few_besides_the_panel"),
    ],
)
def test_the_gate_waits_for_two_readers_who_can_be_scored(reads, truth, code):
    check = check_on(scores(0.99, 0, truth), reads, truth)
    assert (check.outcome, check.why.code) == ("insufficient evidence", code)


def mean_of(reads, truth):
    results = cxrgate.evaluate(truth, {"m": scores(0.9, 0)}, readers=reads)
    return results.extra_tables["readers_mean"]


@pytest.mark.parametrize("rule", ["median", "max", "min"])
def test_readers_who_toss_coins_look_no_better_for_having_made_the_truth(rule):
    reads = reads_of(3, accuracy=0.5)
    truth = TRUTH.assign(mass=reads.groupby("image_id")["mass"].agg(rule).astype(int))
    (row,) = mean_of(reads, truth).to_dict("records")
    assert (row["sensitivity"], row["specificity"]) == pytest.approx((0.5, 0.5), abs=0.05)
    (flattered,) = mean_of(reads.assign(in_panel=0), truth).to_dict("records")
    assert flattered["sensitivity"] + flattered["specificity"] > 1.4


def test_a_third_reader_of_ties_does_not_let_the_first_two_be_scored():
    reads = reads_of(3)
    is_split = reads[reads["reader"] != "r2"].groupby("image_id")["mass"].nunique() == 2
    kept = reads[(reads["reader"] != "r2") | reads["image_id"].map(is_split)]
    assert mean_of(kept, majority_of(reads)).empty


def test_a_reader_outside_the_panel_is_scored_on_every_film():
    reads = reads_of(4)
    reads["in_panel"] = (reads["reader"] != "r3").astype(int)
    truth = majority_of(reads[reads["in_panel"] == 1])
    tables = cxrgate.evaluate(truth, {"m": scores(0.9, 0)}, readers=reads).extra_tables
    films = tables["reader_comparisons"].groupby("reader")["n"].sum()
    assert films["r3"] == FILMS > films.drop("r3").max()


def test_the_error_of_a_lead_is_that_of_a_bootstrap():
    random, labels = np.random.default_rng(0), TRUTH["mass"].to_numpy(bool)
    calls, model = reads_of(1)["mass"].to_numpy(bool), scores(0.85, 0)["mass"].to_numpy()

    def lead(films):
        return lead_over_reader(Reading(films, calls[films], labels[films]), model, np.ones(FILMS))

    resampled = [lead(random.integers(FILMS, size=FILMS)).value for _ in range(300)]
    assert np.linalg.norm(lead(np.arange(FILMS)).influence) == pytest.approx(
        np.std(resampled), rel=0.15
    )


def test_a_model_at_the_margin_seldom_passes():
    on_the_bound, on_the_estimate = false_passes(3, 100, 100, studies=200)
    assert on_the_bound <= 0.05 < 0.35 < on_the_estimate


def test_the_pages_show_each_reader_as_text(tab, tmp_path):
    reads = reads_of(3).replace({"r0": "<b>r0"})
    models = {"a": scores(0.9, 0), "b": scores(0.8, 1)}
    cxrgate.check(POLICY, majority_of(reads), models, readers=reads, out=tmp_path)
    for page in ("comparison.html", "dossier.html"):
        read_on_both_screens(tab, tmp_path / page)
        said = tab.inner_text("body")
        assert all(text in said for text in ("<b>r0", "The readers' mean", "they made the truth"))
