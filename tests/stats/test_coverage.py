import numpy as np
import pytest
from scipy import special

from benchmarks.coverage import coverage
from cxrgate import stats
from cxrgate.stats.roc import logit_interval


@pytest.mark.parametrize("films_each", [1, 4])
def test_intervals_cover_the_truth(films_each):
    for figure, share in coverage(films_each, by_patient=True, studies=300).items():
        assert 0.91 <= share <= 0.99, figure


def test_ignoring_patients_would_not_cover():
    assert coverage(4, by_patient=False, studies=150)["auc"] < 0.88


def simulated_scores(random, auc, positives, correlation=0):
    labels = np.arange(2 * positives) < positives
    covariance = [[1, correlation], [correlation, 1]]
    noise = random.multivariate_normal([0, 0], covariance, len(labels)).T
    return labels, *(noise + np.sqrt(2) * special.ndtri(auc) * labels)


def test_the_planned_positives_clear_a_floor_as_often_as_promised():
    random, positives = np.random.default_rng(0), stats.positives_for_floor(0.85, 0.75)
    aucs = [stats.delong(*simulated_scores(random, 0.85, positives)[:2]) for _ in range(1000)]
    passed = [logit_interval(auc.value, auc.se, pairs=positives).low > 0.75 for auc in aucs]
    assert np.mean(passed) == pytest.approx(0.8, abs=0.06)


def test_the_planned_positives_clear_a_margin_as_often_as_promised():
    random, positives = np.random.default_rng(0), stats.positives_for_margin(0.85, 0.05)
    # Scores correlated by 0.56 give AUC estimates correlated by about the default 0.5.
    studies = (simulated_scores(random, 0.85, positives, 0.56) for _ in range(1000))
    passed = [stats.paired_delong(*study).low > -0.05 for study in studies]
    assert np.mean(passed) == pytest.approx(0.8, abs=0.06)
