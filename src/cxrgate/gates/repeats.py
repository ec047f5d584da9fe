"""Cut each patient down to a usual number of films, so that a few cannot carry a cohort.

A figure over films gives a patient with 400 films the say of 400 patients. Clustering widens its
interval, but does not move it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from cxrgate.data.test_set import Sample
from cxrgate.gates.evidence import Baseline, CohortEvidence, ModelEvidence
from cxrgate.stats.estimates import BoolArray

TIMES_THE_MEDIAN = 2
CUT_DOWN = "with no patient given more than twice the usual number of films"


def cut_down(evidence: ModelEvidence) -> ModelEvidence | None:
    """Give the evidence without anyone's surplus films, or None if there are none."""
    cohorts = [*evidence.external.values(), *filter(None, [evidence.internal])]
    if all(
        _within_quota(sample, one.images).all()
        for one in cohorts
        for cases in one.cases.values()
        for sample in (cases.labelled, cases.localisable)
    ):
        return None
    return replace(
        evidence,
        external={name: _cohort(one) for name, one in evidence.external.items()},
        internal=evidence.internal and _cohort(evidence.internal),
        baselines=[_baseline(one, evidence) for one in evidence.baselines],
    )


def _cohort(cohort: CohortEvidence) -> CohortEvidence:
    cases = {
        finding: one.keeping(
            _within_quota(one.labelled, cohort.images),
            _within_quota(one.localisable, cohort.images),
        )
        for finding, one in cohort.cases.items()
    }
    return replace(cohort, cases=cases)


def _baseline(baseline: Baseline, evidence: ModelEvidence) -> Baseline:
    if baseline.scores is None:
        return baseline
    scores = {
        name: {
            finding: own[_within_quota(cohort.cases[finding].labelled, cohort.images)]
            for finding, own in baseline.scores[name].items()
            if finding in cohort.cases
        }
        for name, cohort in evidence.external.items()
    }
    return replace(baseline, scores=scores)


def _within_quota(sample: Sample, images: pd.DataFrame) -> BoolArray:
    """Choose by a hash of the films' ids, which knows neither their scores nor their order."""
    kept = np.ones(len(sample.rows), dtype=bool)
    for members in map(np.flatnonzero, (sample.labels, ~sample.labels)):
        films_each = np.unique(sample.patients[members], return_counts=True)[1]
        if len(members) and films_each.max() > (quota := TIMES_THE_MEDIAN * np.median(films_each)):
            ids = images["image_id"].iloc[sample.rows[members]]
            lots = pd.util.hash_pandas_object(ids, index=False)
            kept[members] = lots.groupby(sample.patients[members]).rank(method="first") <= quota
    return kept
