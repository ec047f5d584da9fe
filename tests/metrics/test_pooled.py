import pytest

from cxrgate import stats
from cxrgate.data.test_set import TestSet
from cxrgate.metrics.seeds import mean_over_findings
from tests.support import fixed_cohort


def test_a_finding_counted_twice_narrows_no_interval():
    cohort, predictions = fixed_cohort(auc=0.8, positives=50, negatives=50, films_each=2)
    cases = TestSet.join(cohort, {"m": predictions}, ["mass"])["mass"]
    alone = stats.delong(cases.labelled.labels, cases.scores["m"], patients=cases.labelled.patients)
    pooled = mean_over_findings(cohort.images, [cases, cases], "m", "auc")
    assert (pooled.value, pooled.se) == pytest.approx((alone.value, alone.se), rel=0.02)
