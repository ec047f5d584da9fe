"""Weighted figures, against R's survey package, scikit-learn, and copies of the films."""

from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from cxrgate import stats
from cxrgate.data.test_set import Cases, Sample
from cxrgate.metrics import curves
from cxrgate.metrics.figures import Figures
from cxrgate.metrics.names import FREE_RESPONSE, all_metrics
from cxrgate.metrics.pointing import EVERYWHERE
from cxrgate.metrics.shortcuts import confounded_share
from cxrgate.stats.weighted import MOST_UNSEEN, unseen_share

SURVEY = Path(__file__).parents[1] / "stats/survey"
ANSWERS = pd.read_csv(SURVEY / "answers.csv")
WEIGHTABLE = [metric for metric in all_metrics([0.3]) if metric not in FREE_RESPONSE]


def figures_of(films, prevalence=None):
    """A lesion is marked with the score `a`, and each film has a false mark with the score `b`."""
    rows, labels = np.arange(len(films)), films["label"].to_numpy(bool)
    sample = Sample(
        rows, labels, pd.factorize(films["patient"])[0], films["weight"].to_numpy(float)
    )
    scores = {model: films[model].to_numpy() for model in "ab"}
    marks = {"a": stats.Marks(len(rows), rows[labels], scores["a"][labels], rows, scores["b"])}
    lesions = np.column_stack([rows, np.tile([-1, -1, 0.3, 1], (len(rows), 1))])[labels]
    points = {
        name: np.column_stack([rows, scores[model], np.zeros(len(rows))])
        for name, model in {"a": "a", EVERYWHERE: "b"}.items()
    }
    places = {"lesion_boxes": lesions, "points": points, "prevalence": prevalence}
    return Figures(Cases("mass", sample, scores, sample, marks, **places), "a", 0.3)


def case(name="uneven"):
    return pd.read_csv(SURVEY / f"{name}.csv")


@pytest.mark.parametrize("name", ANSWERS["case"].unique())
def test_figures_and_their_errors_agree_with_the_survey_package(name):
    figures = figures_of(case(name))
    for answer in ANSWERS[ANSWERS["case"] == name].itertuples():
        if answer.metric == "sensitivity_difference":
            ours = figures.comparison("sensitivity", replace(figures, model="b"))()
        else:
            ours = figures.estimate(answer.metric)
        assert (ours.value, ours.se) == pytest.approx((answer.estimate, answer.se), rel=1e-6)


def test_rankings_agree_with_scikit_learn():
    figures, films = figures_of(case()), case()
    given = {"y_true": films["label"], "y_score": films["a"], "sample_weight": films["weight"]}
    assert figures.estimate("auc").value == pytest.approx(metrics.roc_auc_score(**given))
    precision = metrics.average_precision_score(**given)
    assert figures.estimate("average_precision").value == pytest.approx(precision)


@pytest.mark.parametrize("metric", ["auc", "average_precision"])
def test_a_rankings_error_is_the_infinitesimal_jackknifes(metric):
    films = case()
    whole = figures_of(films).estimate(metric)
    nudged = (
        films.assign(weight=films["weight"] * (1 + 1e-6 * (films["patient"] == patient)))
        for patient in films["patient"].unique()
    )
    slopes = (
        np.array([figures_of(own).estimate(metric).value - whole.value for own in nudged]) / 1e-6
    )
    assert whole.se == pytest.approx(np.sqrt(len(slopes) * slopes.var(ddof=1)), rel=1e-4)


def test_a_weight_counts_as_so_many_copies_in_every_figure_and_curve():
    films = case().assign(weight=lambda own: np.ceil(own["weight"]).astype(int))
    copies = films.loc[films.index.repeat(films["weight"])].assign(weight=1)

    def values(figures):
        sample = figures.cases.labelled
        return [
            *(figures.estimate(metric).value for metric in WEIGHTABLE),
            figures.auc_gain("b").value,
            confounded_share(sample, figures.scores, 1 * (figures.cases.scores["b"] > 0.2)).value,
            *np.ravel(curves.roc_points(figures.cases, "a")),
            *np.ravel(curves.froc_points(figures.cases, "a")),
        ]

    assert values(figures_of(films)) == pytest.approx(values(figures_of(copies)), abs=1e-6)


def test_equal_weights_give_exactly_the_plain_figures():
    plain, equal = (figures_of(case().assign(weight=weight)) for weight in (1, 37.5))
    assert equal.cases.labelled.counts() == plain.cases.labelled.counts()
    for metric in all_metrics():
        assert equal.estimate(metric) == plain.estimate(metric)


def test_a_figure_with_no_weighted_form_says_so():
    with pytest.raises(stats.NotEstimableError, match="no form for a weighted sample"):
        figures_of(case()).estimate("wafroc")


def test_one_heavy_positive_leaves_few_effective_patients():
    films = case("by_report").assign(weight=1.0)
    films.loc[films["label"].idxmax(), "weight"] = 100
    counts = figures_of(films).cases.labelled.counts()
    assert (counts["patients_pos"], counts["n_pos"]) == (2, films["label"].sum())


def test_the_allowance_for_unseen_positives_follows_the_heaviest_film_up_to_its_cap():
    labels = np.arange(200) < 100
    shares = [unseen_share(labels, np.where(labels, 1.0, heavy)) for heavy in (1, 2, 500)]
    assert shares == pytest.approx([0, 3.689 / 103.689, MOST_UNSEEN], abs=1e-4)


def test_a_bound_holds_when_the_sample_meets_none_of_the_positives_that_reports_miss():
    """The true sensitivity is 0.85 * 0.8, since the reports miss 15% and the model misses those."""
    read = np.arange(400)
    films = pd.DataFrame({"patient": read, "label": read < 100, "a": 0.5 * (read < 80), "b": 0.1})
    films["weight"] = np.where(read < 140, 4, 80)
    assert figures_of(films).estimate("sensitivity").low < 0.68
    assert figures_of(films.assign(weight=1)).estimate("sensitivity").low > 0.68


def test_the_gate_against_a_champion_allows_for_unseen_positives():
    figures = figures_of(case("by_report"))
    gain, seen = figures.auc_gain("b"), figures.comparison("auc", figures.of("b"))()
    assert gain.value == seen.value
    assert gain.low < seen.low - 0.02


def test_a_stated_prevalence_governs_predictive_values_and_calibration_alone():
    films = case().assign(weight=1)
    plain, stated = figures_of(films), figures_of(films, prevalence=0.02)
    found, cleared = (plain.estimate(metric).value for metric in ("sensitivity", "specificity"))
    ppv = stated.estimate("ppv")
    assert ppv.value == pytest.approx(0.02 * found / (0.02 * found + 0.98 * (1 - cleared)))
    for figure in (ppv, stated.estimate("npv")):
        assert figure.low < figure.value < figure.high
    before, after = (own.estimate("calibration_intercept").value for own in (plain, stated))
    assert after < before - 3
    assert astuple(stated.estimate("auc")) == astuple(plain.estimate("auc"))
    assert stated.cases.filter(films["a"].to_numpy() > 0.2).prevalence > 0.03
