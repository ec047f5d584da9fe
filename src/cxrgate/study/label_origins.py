"""Which of a cohort's labels no person gave, and what is known of their accuracy."""

from cxrgate.cohorts.counts import COUNTS_FILE, IngestCounts
from cxrgate.cohorts.listing import MINED
from cxrgate.io.tables import Cohort, model_labelled
from cxrgate.labeller.review.accuracy import ACCURACY_FILE, LabelAccuracy, LabelOrigin
from cxrgate.study.api import Study


def label_origin(study: Study, name: str) -> LabelOrigin:
    folder, review = study.paths.cohorts / name, study.paths.report_labels / name / ACCURACY_FILE
    return LabelOrigin(
        mined=MINED in IngestCounts.load(folder / COUNTS_FILE).policies,
        model_labelled=sorted(model_labelled(Cohort.load(folder).truth)),
        accuracy=LabelAccuracy.load(review) if review.is_file() else None,
    )
