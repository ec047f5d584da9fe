import numpy as np
import pytest

from benchmarks.promised_sensitivity import promises_kept
from cxrgate import stats


@pytest.mark.parametrize(("patients", "films_each"), [(50, 1), (200, 1), (50, 3)])
def test_a_promised_sensitivity_is_truly_reached(patients, films_each):
    plain, promised = (
        promises_kept(patients, films_each, confidence, studies=400).kept
        for confidence in (None, 0.95)
    )
    assert plain < 0.6
    assert promised > 0.93


def test_too_few_patients_are_told_how_many_it_takes():
    def threshold(patients):
        labels = np.arange(-1, 58) >= 0
        ids = np.arange(59) % patients
        return stats.threshold_for_sensitivity(
            labels, range(59), 0.9, confidence=0.95, patients=ids
        )

    assert threshold(29) == 1
    with pytest.raises(
        stats.NotEstimableError, match="needs 29 positive patients, and there are 28"
    ):
        threshold(28)
