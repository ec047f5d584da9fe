"""Seeded random cases, held to naive definitions and to other libraries."""

import numpy as np
import pytest
from scipy import special
from scipy import stats as scipy_stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from cxrgate import stats


def random_marks(random, films=24):
    """Scores are coarse, so that ties are common."""
    lesions, false = random.integers(films // 2, size=20), random.integers(films, size=25)
    found = np.where(random.random(20) < 0.7, random.integers(5, size=20), -np.inf)
    return stats.Marks(films, lesions, found, false, random.integers(5, size=25).astype(float))


def naive_afroc(marks, figure, films):
    references = [
        max(marks.false_scores[marks.false_films == film], default=-np.inf)
        for film in films
        if figure.endswith("1") or film not in marks.lesion_films
    ]
    wins, weights = [], []
    for film, score in zip(marks.lesion_films, marks.lesion_scores, strict=True):
        if film in films:
            wins.append(np.mean([(score > x) + (score == x) / 2 for x in references]))
            weights.append(1 / (marks.lesion_films == film).sum() if figure[0] == "w" else 1)
    return np.average(wins, weights=weights)


@pytest.mark.parametrize("figure", ["wafroc", "wafroc1", "afroc", "afroc1"])
@pytest.mark.parametrize("clustered", [False, True])
def test_the_fast_jackknife_equals_leaving_each_one_out(figure, clustered):
    for seed in range(15):
        random = np.random.default_rng(seed)
        marks, films = random_marks(random), np.arange(24)
        units = random.integers(9, size=24) if clustered else films
        fast = stats.afroc(marks, figure, patients=units if clustered else None)
        naive = [naive_afroc(marks, figure, films[units != unit]) for unit in np.unique(units)]
        assert fast.value == pytest.approx(naive_afroc(marks, figure, films), abs=1e-12)
        assert fast.left_out == pytest.approx(naive, abs=1e-12)


def random_scores(seed, films=300):
    random = np.random.default_rng(seed)
    scores = random.uniform(0.05, 0.95, films).round(2)
    return random.random(films) < scores**2, scores


@pytest.mark.parametrize("seed", range(5))
def test_figures_agree_with_scikit_learn(seed):
    labels, scores = random_scores(seed)
    logits = special.logit(scores)
    slope = LogisticRegression(alpha=0, tol=1e-10).fit(logits[:, None], labels).coef_.item()
    assert stats.delong(labels, scores).value == pytest.approx(roc_auc_score(labels, scores))
    assert stats.brier(labels, scores).value == pytest.approx(brier_score_loss(labels, scores))
    assert stats.calibration_slope(labels, scores).value == pytest.approx(slope, abs=1e-5)
    precision = stats.average_precision(labels, scores).value
    assert precision == pytest.approx(average_precision_score(labels, scores))
    shift = stats.calibration_intercept(labels, scores).value
    assert special.expit(logits + shift).mean() == pytest.approx(labels.mean())


@pytest.mark.parametrize(
    "statistic", [stats.delong, stats.average_precision, stats.brier, stats.calibration_slope]
)
def test_copying_each_patients_film_buys_no_precision(statistic):
    labels, scores = random_scores(0)
    copied = statistic(labels.repeat(4), scores.repeat(4), patients=np.arange(300).repeat(4))
    assert copied.se == pytest.approx(statistic(labels, scores).se)


def test_proportions_agree_with_scipy_and_count_patients():
    outcomes = np.arange(40) < 9
    expected = scipy_stats.binomtest(9, 40).proportion_ci(method="wilson")
    copied = stats.proportion(outcomes.repeat(3), patients=np.arange(40).repeat(3))
    for share in (stats.proportion(outcomes), copied):
        assert (share.low, share.high) == pytest.approx(expected)
    assert stats.mcnemar(outcomes, ~outcomes).p_value == pytest.approx(
        scipy_stats.binomtest(9, 40).pvalue
    )
    assert stats.mcnemar(outcomes, outcomes).p_value == 1


def test_a_target_sensitivity_is_met_by_the_highest_threshold():
    labels, scores = random_scores(1)
    threshold = stats.threshold_for_sensitivity(labels, scores, 0.9)
    assert (scores[labels] >= threshold).mean() >= 0.9 > (scores[labels] > threshold).mean()


def test_a_mark_hits_only_the_lesion_it_overlaps_most_and_only_above_the_limit():
    def match(iou):
        return stats.match_marks(
            2,
            lesion_films=np.array([0, 0]),
            lesion_boxes=np.array([[0, 0, 10, 8], [0, 0, 10, 10.0]]),
            mark_films=np.array([0, 0, 0, 1]),
            mark_boxes=np.array([[0, 0, 10, 10], [0, 0, 10, 11], [0, 0, 10, 4], [0, 0, 10, 10.0]]),
            mark_scores=np.array([0.6, 0.9, 0.5, 0.1]),
            iou=iou,
        )

    assert match(0.5).lesion_scores.tolist() == [-np.inf, 0.9]
    assert match(0.5).false_scores.tolist() == [0.5, 0.1]
    assert match(0.3).lesion_scores.tolist() == [0.5, 0.9]


@pytest.mark.parametrize(
    ("statistic", "labels", "scores", "reason"),
    [
        (stats.delong, [1, 1], [0.1, 0.2], "no negative films"),
        (stats.average_precision, [0, 0], [0.1, 0.2], "no positive films"),
        (stats.brier, [0, 1], [3, 70], "not probabilities"),
        (stats.calibration_slope, [0, 0, 1], [0.1, 0.2, 0.3], "do not overlap"),
    ],
)
def test_a_figure_that_cannot_be_estimated_gives_its_reason(statistic, labels, scores, reason):
    with pytest.raises(stats.NotEstimableError, match=reason):
        statistic(np.array(labels, bool), np.array(scores, float))
