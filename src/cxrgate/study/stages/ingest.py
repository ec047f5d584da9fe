"""Read one cohort's source into tables, and pack each film while it is open."""

import logging

from cxrgate.data.tables import load_table
from cxrgate.datasets.folder import (
    refuse_linked_folders,
    save_cohort,
    summarise,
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
    store, folder = PixelStore(paths.cache), paths.cohorts / name
    cohort = read_cohort(
        config,
        study.config.cohort_findings[name],
        store,
        study.cached_sizes,
        load_table(from_reports) if config.report_source else None,
    )
    if cohort.has_films:
        warn_of_films_outside(config.source, cohort.film_paths())
    save_cohort(cohort, store, folder)
    log.info(summarise(cohort, paths.relative(folder)))
    warn_of_unfamiliar_films(cohort, store, folder)
