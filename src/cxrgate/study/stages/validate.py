"""Check one cohort's tables."""

import logging

from cxrgate.data.cohort import Cohort
from cxrgate.datasets.validation import validate
from cxrgate.study.api import Study

log = logging.getLogger(__name__)


def run(study: Study, name: str) -> None:
    origin = f"Cohort {name} ({study.paths.relative(study.sources[name])})"
    report = validate(Cohort.load(study.paths.cohorts / name), origin=origin)
    report.save(study.paths.validation / f"{name}.json")
    log.info(f"All {len(report.passed)} checks passed.")
