"""The `evaluate` stage: every candidate's figures on the held-out cohorts, and their galleries.

A trial has the same tables and plots, of the validation films alone.
"""

import json
import logging
import shutil
from dataclasses import replace

import pandas as pd

from cxrgate.data.predictions import Predictions
from cxrgate.data.sheets import write_sheet
from cxrgate.data.tables import conform
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.pixels import source_files
from cxrgate.metrics.results import Results
from cxrgate.metrics.seeds import OVER_SEEDS, over_seeds
from cxrgate.report.gallery import FilmViewer, Overlay, Pseudonyms, hits_and_errors, side_by_side
from cxrgate.report.results import ResultsReport
from cxrgate.study import development
from cxrgate.study.loading import (
    StudyFolder,
    candidates,
    films_on_show,
    load_development,
    load_heat_maps,
    load_held_out,
    load_manifest,
    load_predictions,
    load_test_sets,
    load_validation,
)
from cxrgate.study.paths import VALIDATION_FOLDER
from cxrgate.study.repair_cost import remember_scores
from cxrgate.study.trial import is_trial

log = logging.getLogger(__name__)

ONE_RUN = (
    "An interval for one model covers the test patients, and not the luck of its training. "
    "To compare architectures or recipes, repeat each over seeds: see docs/models.md."
)
NO_SKILL = "{} has no skill on validation films, so it was not tested, nor averaged over seeds."
A_TRIAL = "This is a trial. Its validation films also chose each checkpoint and threshold."


def evaluate(study: StudyFolder) -> None:
    """Measure and compare the models, at the thresholds in their bundles."""
    paths, names, in_a_trial = study.paths, study.config.model_names, is_trial(study.paths)
    models = _scored_in_validation(study) if in_a_trial else candidates(study)
    test_sets = []
    if models:
        test_sets = [_validation(study, models)] if in_a_trial else load_test_sets(study, models)
    results = _measured(study, test_sets, models)
    if in_a_trial:
        results = replace(results, notes=[A_TRIAL])
    ResultsReport(results, (models or names)[0], study.config.notice).save(paths.outputs)

    for name in names:
        # DVC may have restored its scores, on a machine that has never run it.
        remember_scores(study, name)
    figures = {} if in_a_trial else results.headlines()
    for name in names:
        for group, own in development.headlines(study, name).items():
            figures.setdefault(name, {}).setdefault(group, {}).update(own)
    paths.headline_metrics.write_text(json.dumps(figures, indent=2))

    pseudonyms = Pseudonyms(paths.pseudonym_key)
    shutil.rmtree(paths.gallery, ignore_errors=True)
    paths.gallery.mkdir(parents=True)
    if models and not in_a_trial:
        _draw_galleries(study, pseudonyms)
    write_sheet(pseudonyms.table(), paths.pseudonyms)


def _measured(study: StudyFolder, test_sets: list[TestSet], models: list[str]) -> Results:
    thresholds = {model: load_manifest(study, model).thresholds for model in models}
    # A mean over only the seeds that learned something would flatter the recipe.
    repeats = {name: runs for name, runs in study.config.repeats.items() if set(runs) <= {*models}}
    repeated = [over_seeds(test_set, repeats) for test_set in test_sets]
    notes = [NO_SKILL.format(name) for name in study.config.model_names if name not in models]
    return replace(
        Results.measure(test_sets, thresholds),
        notes=[ONE_RUN, *notes],
        extra_tables={
            "over_seeds": pd.concat(repeated or [conform([], OVER_SEEDS)], ignore_index=True)
        },
    )


def _scored_in_validation(study: StudyFolder) -> list[str]:
    figures = {name: load_validation(study, name) for name in study.config.model_names}
    return [name for name, own in figures.items() if own and own.auc]


def _validation(study: StudyFolder, models: list[str]) -> TestSet:
    films, folder = load_development(study).in_splits("validation"), study.paths.predictions
    outputs = {model: Predictions.load(folder / model / VALIDATION_FOLDER) for model in models}
    findings = TestSet.join(films, {}, study.config.reported_findings).findings
    return TestSet.join(films, outputs, findings, name="validation")


def _draw_galleries(study: StudyFolder, pseudonyms: Pseudonyms) -> None:
    """Draw the models side by side on each held-out cohort, and each one's hits and errors."""
    paths = study.paths
    for cohort in (*study.config.internal_cohorts, *study.config.external_cohorts):
        if cohort not in study.config.cohorts_on_show:
            log.info(
                f"{cohort} is private, so no film of it is shown. "
                f"Set cohorts.{cohort}.show_films to true."
            )
    for cohort in study.config.test_cohorts:
        viewer, overlays = load_viewer(study, cohort, pseudonyms), load_overlays(study, cohort)
        if figure := side_by_side(viewer, overlays, gallery_title(study, cohort)):
            figure.savefig(paths.gallery / f"{cohort}.png", dpi=100)
        for model, overlay in overlays.items():
            (folder := paths.gallery / model / cohort).mkdir(parents=True, exist_ok=True)
            for finding in study.config.findings:
                if figure := hits_and_errors(viewer, overlay, finding):
                    figure.savefig(folder / f"{finding}.jpg", dpi=130)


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
