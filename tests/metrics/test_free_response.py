from dataclasses import replace

import numpy as np
import pytest

from cxrgate import stats
from cxrgate.metrics.figures import Figures
from tests.support import fixed_set

PATIENTS = 30


def wafroc(*, found, false):
    """So many lesions are marked, and so many negative films have a mark that outscores them."""
    cases, lesions = (
        fixed_set(auc=0.9, positives=PATIENTS, negatives=PATIENTS)["mass"],
        np.arange(PATIENTS),
    )
    scores = np.where(lesions < found, 0.5, -np.inf)
    marks = stats.Marks(2 * PATIENTS, lesions, scores, PATIENTS + lesions[:false], np.ones(false))
    return Figures(replace(cases, marks={"model": marks}), "model").estimate("wafroc")


@pytest.mark.parametrize(
    "ever_worse",
    [
        [{"found": found, "false": 0} for found in range(PATIENTS, -1, -1)],
        [{"found": PATIENTS, "false": false} for false in range(PATIENTS + 1)],
        [{"found": 0, "false": false} for false in range(PATIENTS + 1)],
    ],
)
def test_a_worse_wafroc_never_gets_a_better_bound(ever_worse):
    figures = [wafroc(**errors) for errors in ever_worse]
    for end in ("value", "low", "high"):
        ends = np.array([getattr(figure, end) for figure in figures])
        assert (np.diff(ends) <= 1e-12).all(), end
        assert ends.min() >= 0
        assert ends.max() <= 1


def test_an_ordinary_wafroc_keeps_the_jackknifes_interval():
    figure = wafroc(found=20, false=8)
    assert figure == stats.Estimate.symmetric(figure.value, figure.se, df=2 * PATIENTS - 1)
