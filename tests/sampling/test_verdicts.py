"""Verdicts on samples: weights through `check` and `evaluate`, and samples that have no design."""

import numpy as np
import pandas as pd
import pytest

import cxrgate
from tests.sampling.hospital import hospital, images_of, table_of

FILMS = hospital()
SCORES, IMAGES = table_of(FILMS, "score"), images_of(FILMS)
SAMPLE = cxrgate.draw_sample(
    SCORES, findings=["effusion"], reads=400, reports=table_of(FILMS, "report"), images=IMAGES
)


def read(sample=SAMPLE):
    return table_of(FILMS[FILMS["image_id"].isin(sample.films["image_id"])], "label")


def check(truth, scores=SCORES, limits=None, **options):
    policy = {"findings": ["effusion"], "auc_floor": 0.75} | (limits or {})
    return cxrgate.check(policy, truth, scores, **{"images": IMAGES} | options)


def codes(verdict):
    return {check.why.code for check in verdict.checks if not check.passed}


def figure(results, metric):
    return results.metrics.set_index("metric").loc[metric]


def test_a_sample_and_a_weight_column_give_one_verdict_which_says_how_films_were_chosen():
    by_sample = check(read(), sample=SAMPLE)
    by_column = check(read().merge(SAMPLE.films[["image_id", "weight"]]))
    assert by_sample.passed
    assert [own.bound for own in by_sample.checks] == pytest.approx(
        [own.bound for own in by_column.checks]
    )
    said = " ".join(by_sample.caveats)
    assert "a sample that stands for 6,000" in said
    assert "left out" not in said
    assert "effective patients" in by_sample.to_frame().set_index("gate").loc["evidence", "reason"]


def test_evaluate_recovers_the_hospitals_calibration_from_an_enriched_sample():
    def intercept(**options):
        results = cxrgate.evaluate(read(), {"model": SCORES}, images=IMAGES, **options)
        return figure(results, "calibration_intercept")

    weighted = intercept(sample=SAMPLE)
    assert weighted["ci_low"] < 0 < weighted["ci_high"]
    assert intercept()["ci_low"] > 1
    assert abs(intercept(prevalence=0.04)["estimate"]) < 1


def test_unread_films_are_stood_for_by_their_stratum_whether_blank_or_absent():
    films = SAMPLE.films
    is_unread = films["stratum"].str.startswith("nothing") & (films.index % 2 == 0)
    truth = films.merge(read())
    blank = truth.assign(effusion=truth["effusion"].mask(is_unread))
    whole, first, second = (
        figure(cxrgate.evaluate(table, {"model": SCORES}, **options), "brier")["estimate"]
        for table, options in [
            (truth, {}),
            (blank, {}),
            (truth.loc[~is_unread, ["image_id", "effusion"]], {"sample": SAMPLE}),
        ]
    )
    assert first == pytest.approx(second)
    assert first == pytest.approx(whole, rel=0.25)
    with pytest.raises(cxrgate.InputError, match="No film of the stratum"):
        check(truth[truth["stratum"] != truth["stratum"][0]], sample=SAMPLE)


def test_thin_evidence_says_how_many_more_to_read_and_the_next_wave_is_another_look():
    limits = {"min_positives": 110}
    thin = check(read(), limits=limits, sample=SAMPLE)
    (reads,) = set(thin.to_frame()["more_reads"].dropna())
    both = SAMPLE.more(int(reads))
    later = check(read(both), limits=limits, sample=both)
    assert (thin.verdict, later.verdict) == ("insufficient evidence", "pass")
    assert (later.look.number, later.alpha) == (2, 0.005)


@pytest.mark.parametrize("as_blanks", [False, True])
def test_films_chosen_by_their_reports_or_scores_do_not_pass_without_a_design(as_blanks):
    def labelling(films):
        return IMAGES.merge(films, how="left") if as_blanks else films

    chosen = labelling(read())
    assert "unlike_the_scored" in codes(check(chosen, awaiting_labels=True))
    assert check(chosen, limits={"waivers": {"sampling": "a test"}}, awaiting_labels=True).passed
    at_random = labelling(table_of(FILMS.sample(2500, random_state=0), "label"))
    assert check(at_random, awaiting_labels=True).passed


def test_weights_that_do_not_fit_the_scored_films_do_not_pass():
    assert "weights_misfit" in codes(check(read().assign(weight=15)))


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (read().assign(weight=0), "is not above 0"),
        (read().assign(weight=None), "rename the column"),
        (read().assign(weight=np.linspace(50, 110, 400)), "looks like a weight in kilograms"),
        (pd.concat([read().assign(reader=name) for name in "ab"]), "from a second reader"),
        (
            read()
            .assign(mass=0)
            .melt("image_id", var_name="finding", value_name="label")
            .assign(weight=range(1, 801)),
            "is a film's second weight",
        ),
    ],
)
def test_a_faulty_design_is_refused(truth, message):
    with pytest.raises(cxrgate.InputError, match=message):
        check(truth)


def test_a_labelled_film_that_was_not_drawn_is_refused():
    with pytest.raises(cxrgate.InputError, match="was not drawn"):
        check(table_of(FILMS, "label"), sample=SAMPLE)


@pytest.mark.parametrize("change", ["mended", "blanked", "read again"])
def test_labels_changed_only_on_the_worklist_give_no_pass(tmp_path, change):
    films = hospital(600, prevalence=0.5, shift=2.4)
    noisy = films["label"] ^ (np.random.default_rng(1).random(600) < 0.2)
    tables = {"scores": table_of(films, "score"), "images": images_of(films), "out": tmp_path}
    tables |= {"limits": {"auc_floor": 0.78}}
    assert not check(table_of(films.assign(label=noisy), "label"), **tables).passed
    listed = films["image_id"].isin(pd.read_csv(tmp_path / "worklists/external.csv")["image_id"])
    labels = {
        "mended": films["label"].where(listed, noisy),
        "blanked": noisy.mask(listed),
        "read again": films["label"],
    }[change]
    for _ in range(2):
        verdict = check(table_of(films.assign(label=labels), "label"), **tables)
        assert codes(verdict) == (set() if change == "read again" else {"on_earlier_labels"})
