"""Write the development set, which is all that training sees, and the held-out cohorts."""

import logging

from cxrgate.cohorts.partition import partition
from cxrgate.cohorts.split import check_trainable, pool
from cxrgate.io.tables import (
    INTERNAL,
    Cohort,
    load_table,
)
from cxrgate.study.api import Study

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    paths = study.paths
    internal, external = (
        {cohort: Cohort.load(paths.cohorts / cohort) for cohort in side}
        for side in (study.config.development_cohorts, study.config.external_cohorts)
    )
    parts = partition(internal, external, load_table(paths.overlaps), study.config.split)
    development = parts.internal.in_splits("train", "validation")
    for seen in study.config.training_sets.values():
        check_trainable(
            seen.of(development),
            study.config.findings,
            needs_boxes=seen.needs_boxes,
            learned=seen.findings,
        )

    development.save(paths.development)
    parts.internal.in_splits("test").save(paths.held_out / INTERNAL)
    for cohort, tables in external.items():
        pool({cohort: tables}).save(paths.held_out / cohort)
    parts.flow.save(paths.flow)
    for split, counts in parts.flow.splits.items():
        removed = parts.flow.removed[split]
        log.info(f"{split}: {counts.films:,} films, after {removed:,} left for overlapping another")
