"""Read one cohort's source into tables, and pack each film while it is open."""

import logging

from cxrgate.data.tables import load_table
from cxrgate.datasets.folder import (
    refuse_linked_folders,
    warn_of_films_outside,
    warn_of_unfamiliar_films,
)
from cxrgate.datasets.ingest import read_cohort
from cxrgate.datasets.pixels import PixelStore
from cxrgate.study.api import Study
from cxrgate.study.loading import cohort_to_read
from cxrgate.study.paths import REPORT_LABELS_FILE

log = logging.getLogger(__name__)


def run(study: Study, name: str) -> None:
    paths, config = study.paths, cohort_to_read(study, name)
    refuse_linked_folders(config.source)
    from_reports = paths.report_labels / name / REPORT_LABELS_FILE
    ingested = read_cohort(
        config,
        study.config.cohort_findings[name],
        PixelStore(paths.cache),
        study.cached_sizes,
        load_table(from_reports) if config.report_source else None,
    )
    if ingested.cohort.has_films:
        warn_of_films_outside(config.source, ingested.cohort.film_paths())
    ingested.save(paths.cohorts / name)
    log.info(ingested.summary(paths.relative(paths.cohorts / name)))
    warn_of_unfamiliar_films(ingested, paths.cohorts / name)
