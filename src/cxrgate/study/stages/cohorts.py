"""The stages from a study's raw data to its splits.

Each is a process of its own, so each imports the slow libraries that only it needs.
"""

import logging
import shutil

import pandas as pd

from cxrgate.audit.figures import DATA_FIGURES, FIGURES_FILE, MAPS_FILE
from cxrgate.data.cohort import Cohort
from cxrgate.data.sheets import write_sheet
from cxrgate.data.tables import TRUTH, conform, load_table, save_table
from cxrgate.datasets.folder import (
    refuse_linked_folders,
    save_cohort,
    summarise,
    warn_of_films_outside,
    warn_of_unfamiliar_films,
)
from cxrgate.datasets.ingest import read_cohort
from cxrgate.datasets.leakage import FilmSet
from cxrgate.datasets.pixels import PixelStore, pack_or_refuse, source_files
from cxrgate.datasets.split import (
    calibration_and_test,
    check_trainable,
    partition,
    refuse_calibration_leak,
    search_study,
)
from cxrgate.report.tables import data_audit_printout
from cxrgate.study.loading import (
    StudyFolder,
    cohort_to_read,
    load_development,
    load_films,
    load_held_out,
)
from cxrgate.study.paths import REPORT_LABELS_FILE
from cxrgate.training.sampling import SETTING, check_columns

log = logging.getLogger(__name__)


def phantoms(study: StudyFolder, name: str) -> None:
    """Draw one synthetic hospital, which stands in for an export."""
    from cxrgate.datasets.phantoms import write_hospital

    folder = study.paths.raw / name
    write_hospital(folder, name, study.config.phantoms[name], seed=study.config.seed)


def ingest(study: StudyFolder, name: str) -> None:
    """Read one cohort's source into tables, and store each film's pixels while it is open."""
    paths, config = study.paths, cohort_to_read(study, name)
    refuse_linked_folders(config.source)
    from_reports = _label_reports(study, name)
    store, folder = PixelStore(paths.cache), paths.cohorts / name
    cohort = read_cohort(
        config,
        study.config.cohort_findings[name],
        store,
        study.config.input_sizes,
        from_reports,
    )
    if cohort.has_films:
        warn_of_films_outside(config.source, cohort.film_paths())
    save_cohort(cohort, store, folder)
    log.info(summarise(cohort, paths.relative(folder)))
    warn_of_unfamiliar_films(cohort, store, folder)


def _label_reports(study: StudyFolder, name: str) -> pd.DataFrame | None:
    """Write the table of labels that a cohort's reports give. Without reports it has no rows."""
    shutil.rmtree(folder := study.paths.report_labels / name, ignore_errors=True)
    if (reports := study.config.report_sources[name]) is None:
        save_table(conform([], TRUTH), folder / REPORT_LABELS_FILE)
        return None
    from cxrgate.labeller.api import label_texts, open_labeller
    from cxrgate.labeller.corpus import read_texts
    from cxrgate.labeller.review import ACCURACY_FILE, score_sample

    folder.mkdir(parents=True)
    texts = read_texts(study.folder / reports.sheet, reports.key)
    trained, lexicon = (
        path and study.folder / path for path in (reports.labeller, reports.lexicon)
    )
    labeller = open_labeller(trained, lexicon)
    truth = label_texts(texts, labeller, reports.hedged, folder / REPORT_LABELS_FILE)
    if reports.review:
        score_sample(study.folder / reports.review, truth).save(folder / ACCURACY_FILE)
    return load_table(folder / REPORT_LABELS_FILE)


def split(study: StudyFolder) -> None:
    """Write the development set, which is all that a bundle may follow from, and the test sets."""
    from cxrgate.study.scoring import refuse_unmatched_scores

    paths, config = study.paths, study.config
    sides = config.development_cohorts, config.external_cohorts
    internal, external = ({name: _validated(study, name) for name in side} for side in sides)
    ours, theirs = ({name: FilmSet.load(paths.cohorts / name) for name in side} for side in sides)
    save_table(search_study(ours, theirs, config.split), paths.overlaps)
    overlaps = load_table(paths.overlaps)
    log.info(
        f"{len(overlaps):,} overlapping pairs of films, listed in {paths.relative(paths.overlaps)}."
    )

    parts = partition(internal, external, overlaps, config.split)
    for folder in (paths.development, paths.held_out):
        shutil.rmtree(folder, ignore_errors=True)
    parts.development.save(paths.development)
    held_out = {name: parts.held_out[name] for name in config.test_cohorts}
    if aside := config.calibration_films:
        chosen, held_out[aside.cohort] = calibration_and_test(held_out[aside.cohort], aside.share)
        refuse_calibration_leak(aside.cohort, chosen, overlaps)
        chosen.save(paths.calibration)
        log.info(f"{aside.cohort}: {len(chosen.images):,} films will fix the thresholds")
    for cohort, tables in held_out.items():
        tables.save(paths.held_out / cohort)
    parts.flow.save(paths.flow)
    for part, counts in parts.flow.splits.items() if internal else ():
        removed = parts.flow.removed[part]
        log.info(f"{part}: {counts.films:,} films{_after(removed, 'removed as overlaps')}")
    for cohort, exposure in parts.flow.external.items():
        films = len(held_out[cohort].images)
        log.info(f"{cohort}: {films:,} films{_after(exposure.set_aside, 'set aside as copies')}")
    refuse_unmatched_scores(study)


def _after(films: int, fate: str) -> str:
    return f", after {films:,} {'was' if films == 1 else 'were'} {fate}" if films else ""


def _validated(study: StudyFolder, name: str) -> Cohort:
    from cxrgate.datasets.validation import validate

    cohort = Cohort.load(study.paths.cohorts / name)
    report = validate(cohort, origin=f"Cohort {name} ({study.paths.relative(study.sources[name])})")
    report.save(study.paths.validation / f"{name}.json")
    log.info(f"{name}: all {len(report.passed)} checks passed.")
    return cohort


def audit_data(study: StudyFolder) -> None:
    """Before any training, check the films, and say what besides disease predicts each finding."""
    config, folder = study.config, study.paths.data_audit
    if not config.trained_models:
        write_sheet(conform([], DATA_FIGURES), folder / FIGURES_FILE)
        return
    from cxrgate.audit import data
    from cxrgate.report.plots import signal_maps

    development = load_development(study)
    _refuse_untrainable(study, development)
    # Once, here, so that models that run side by side do not each decode for a new input size.
    for cohort in (development, *(load_held_out(study, name) for name in config.test_cohorts)):
        pack_or_refuse(PixelStore(study.paths.cache), source_files(cohort), config.input_sizes)

    films = load_films(
        study, development.in_cohorts(config.internal_cohorts), config.input_sizes[0]
    )
    audit = data.audit_data(films, config.reported_findings, config.confounders)
    write_sheet(audit.figures, folder / FIGURES_FILE)
    if audit.maps:
        signal_maps(audit.maps).savefig(folder / MAPS_FILE, dpi=110)
    for part in data_audit_printout(audit.figures, study.paths.relative(folder / MAPS_FILE)):
        log.info(part)


def _refuse_untrainable(study: StudyFolder, development: Cohort) -> None:
    for seen in study.config.training_sets.values():
        check_trainable(
            seen.of(development),
            study.config.findings,
            needs_boxes=seen.needs_boxes,
            learned=seen.findings,
        )
    for model, columns in study.config.balanced_columns.items():
        check_columns(development.images, columns, origin=f"models.{model}.{SETTING}")
