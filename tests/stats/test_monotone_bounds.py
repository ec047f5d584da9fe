"""A better result never has a lower bound than a worse one."""

import numpy as np
import pytest

from cxrgate import stats
from cxrgate.errors import InputError
from cxrgate.stats.roc import bounded_auc


@pytest.mark.parametrize("a_side", [10, 50, 160])
@pytest.mark.parametrize("tail", [0.025, 0.002])
def test_an_auc_bound_falls_as_one_positive_sinks_through_the_negatives(a_side, tail):
    labels, scores = np.arange(2 * a_side) >= a_side, np.arange(2.0 * a_side)
    bounds = []
    for below in range(a_side + 1):
        scores[a_side] = a_side - below - 0.5
        bounds.append(bounded_auc(labels, scores, np.arange(2 * a_side), tail=tail).low)
    assert bounds[0] == pytest.approx(tail ** (1 / a_side))
    assert (np.diff(bounds) <= 1e-12).all()


@pytest.mark.parametrize("films_each", [1, 3])
def test_a_share_bound_falls_with_each_miss(films_each):
    patients = np.arange(60).repeat(films_each)
    bounds = [
        stats.proportion(np.arange(len(patients)) >= missed, patients=patients).low
        for missed in range(0, 20 * films_each, films_each)
    ]
    assert (np.diff(bounds) < 0).all()


def test_a_smaller_tail_gives_a_wider_interval():
    hits = np.arange(80) % 5 > 0
    usual, strict = stats.proportion(hits), stats.proportion(hits, tail=0.001)
    assert strict.low < usual.low < usual.high < strict.high


@pytest.mark.parametrize("tail", [0, 0.5, 95, float("nan")])
def test_a_tail_that_is_no_small_chance_is_refused(tail):
    with pytest.raises(InputError, match="tail"):
        stats.proportion([1, 0, 1], tail=tail)
