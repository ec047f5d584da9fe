"""The `evaluate` stage: every model's figures on the held-out cohorts, and their galleries."""

import json
import logging
import shutil
from dataclasses import replace

import pandas as pd

from cxrgate.data.sheets import write_sheet
from cxrgate.datasets.pixels import source_files
from cxrgate.metrics.results import Results
from cxrgate.metrics.seeds import over_seeds
from cxrgate.report.gallery import FilmViewer, Overlay, Pseudonyms, hits_and_errors, side_by_side
from cxrgate.report.results import ResultsReport
from cxrgate.study.loading import (
    StudyFolder,
    films_on_show,
    load_heat_maps,
    load_held_out,
    load_manifest,
    load_predictions,
    load_test_sets,
)

log = logging.getLogger(__name__)

ONE_RUN = (
    "An interval for one model covers the test patients, and not the luck of its training. "
    "To compare architectures or recipes, repeat each over seeds: see docs/models.md."
)


def evaluate(study: StudyFolder) -> None:
    """Measure and compare all models, at the thresholds in their bundles."""
    models = study.config.model_names
    test_sets = load_test_sets(study, models)
    thresholds = {model: load_manifest(study, model).thresholds for model in models}
    repeated = [over_seeds(test_set, study.config.repeats) for test_set in test_sets]
    results = replace(
        Results.measure(test_sets, thresholds),
        notes=[ONE_RUN],
        extra_tables={"over_seeds": pd.concat(repeated, ignore_index=True)},
    )
    ResultsReport(results, models[0], study.config.notice).save(study.paths.outputs)
    study.paths.headline_metrics.write_text(json.dumps(results.headlines(), indent=2))
    _draw_galleries(study)


def _draw_galleries(study: StudyFolder) -> None:
    """Draw the models side by side on each held-out cohort, and each one's hits and errors."""
    paths = study.paths
    for cohort in (*study.config.internal_cohorts, *study.config.external_cohorts):
        if cohort not in study.config.cohorts_on_show:
            log.info(
                f"{cohort} is private, so no film of it is shown. "
                f"Set cohorts.{cohort}.show_films to true."
            )
    pseudonyms = Pseudonyms(paths.pseudonym_key)
    shutil.rmtree(paths.gallery, ignore_errors=True)
    paths.gallery.mkdir(parents=True, exist_ok=True)

    for cohort in study.config.test_cohorts:
        viewer, overlays = load_viewer(study, cohort, pseudonyms), load_overlays(study, cohort)
        if figure := side_by_side(viewer, overlays, gallery_title(study, cohort)):
            figure.savefig(paths.gallery / f"{cohort}.png", dpi=100)
        for model, overlay in overlays.items():
            (folder := paths.gallery / model / cohort).mkdir(parents=True, exist_ok=True)
            for finding in study.config.findings:
                if figure := hits_and_errors(viewer, overlay, finding):
                    figure.savefig(folder / f"{finding}.jpg", dpi=130)
    write_sheet(pseudonyms.table(), paths.pseudonyms)


def load_viewer(study: StudyFolder, cohort: str, pseudonyms: Pseudonyms) -> FilmViewer:
    tables = load_held_out(study, cohort)
    files = source_files(replace(tables, images=films_on_show(study, tables)))
    return FilmViewer(tables, study.config.findings, files, pseudonyms)


def load_overlays(study: StudyFolder, cohort: str) -> dict[str, Overlay]:
    manifests = {model: load_manifest(study, model) for model in study.config.model_names}
    return {
        model: Overlay(
            predictions,
            load_heat_maps(study, model, cohort),
            manifests[model].thresholds,
            manifests[model].settings.heat_map_name,
        )
        for model, predictions in load_predictions(study, cohort).items()
    }


def gallery_title(study: StudyFolder, cohort: str) -> str:
    return "\n".join(filter(None, [f"Test cohort: {cohort}", study.config.notice]))
