"""A baseline that never sees a pixel. Its AUC is what a model could earn by reading the setting."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from cxrgate.audit.figures import METADATA
from cxrgate.data.tables import Cohort
from cxrgate.data.test_set import JoinedTables
from cxrgate.metrics.subgroups import subgroups_of


def score_metadata(
    development: Cohort, test: Cohort, findings: Sequence[str]
) -> Iterator[pd.DataFrame]:
    """Fit a logistic regression on the development films' subgroups, and score the test films."""
    images = pd.concat([development.images, test.images], ignore_index=True)
    groups = subgroups_of(images)
    if "cohort" in images:
        # Where cohorts are pooled, each is a site.
        groups += subgroups_of(images, ["cohort"])
    memberships = [group.films for group in groups if not group.films.all()]
    if not memberships:
        return
    seen, unseen = np.split(np.column_stack(memberships), [len(development.images)])
    joined = JoinedTables(development, {})
    for finding in findings:
        sample = joined.cases(finding).labelled
        if sample.labels.any() and not sample.labels.all():
            fitted = LogisticRegression(max_iter=1000).fit(seen[sample.rows], sample.labels)
            scores = fitted.predict_proba(unseen)[:, 1]
            yield test.images[["image_id"]].assign(probe=METADATA, finding=finding, score=scores)
