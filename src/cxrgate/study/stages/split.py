"""Write the development set, which is all that training sees, and the held-out cohorts."""

import logging

from cxrgate.data.cohort import Cohort
from cxrgate.data.tables import load_table
from cxrgate.datasets.split import (
    calibration_and_test,
    check_trainable,
    partition,
    refuse_calibration_leak,
)
from cxrgate.study.api import Study
from cxrgate.study.paths import write_none
from cxrgate.training.sampling import SETTING, check_columns

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    paths = study.paths
    internal, external = (
        {cohort: Cohort.load(paths.cohorts / cohort) for cohort in side}
        for side in (study.config.development_cohorts, study.config.external_cohorts)
    )
    overlaps = load_table(paths.overlaps)
    parts = partition(internal, external, overlaps, study.config.split)
    for seen in study.config.training_sets.values():
        check_trainable(
            seen.of(parts.development),
            study.config.findings,
            needs_boxes=seen.needs_boxes,
            learned=seen.findings,
        )
    for model, columns in study.config.balanced_columns.items():
        check_columns(parts.development.images, columns, origin=f"models.{model}.{SETTING}")

    parts.development.save(paths.development)
    held_out = dict(parts.held_out)
    if aside := study.config.calibration_films:
        chosen, held_out[aside.cohort] = calibration_and_test(held_out[aside.cohort], aside.share)
        refuse_calibration_leak(aside.cohort, chosen, overlaps)
        chosen.save(paths.calibration)
        log.info(f"{aside.cohort}: {len(chosen.images):,} films will fix the thresholds")
    else:
        write_none(paths.calibration, "No external films are set aside to fix thresholds.")
    for cohort, tables in held_out.items():
        tables.save(paths.held_out / cohort)
    parts.flow.save(paths.flow)
    for split, counts in parts.flow.splits.items() if internal else ():
        removed = parts.flow.removed[split]
        log.info(f"{split}: {counts.films:,} films, after {removed:,} left for overlapping another")
    for cohort, exposure in parts.flow.external.items():
        films = len(held_out[cohort].images)
        log.info(f"{cohort}: {films:,} films, after {exposure.set_aside:,} copies were set aside")
