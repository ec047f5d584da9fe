"""List the films and patients that a study's splits and cohorts have in common."""

import logging

from cxrgate.data.tables import (
    save_table,
)
from cxrgate.datasets.leakage import FilmSet
from cxrgate.datasets.split import search_study
from cxrgate.study.api import Study

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    paths = study.paths
    internal, external = (
        {cohort: FilmSet.load(paths.cohorts / cohort) for cohort in side}
        for side in (study.config.development_cohorts, study.config.external_cohorts)
    )
    overlaps = search_study(internal, external, study.config.split)
    save_table(overlaps, paths.overlaps)
    log.info(
        f"{len(overlaps):,} overlapping pairs of films, listed in {paths.relative(paths.overlaps)}."
    )
