"""Draw a gallery for each held-out cohort, and each model's hits and errors."""

import logging
from dataclasses import replace

from cxrgate.data.sheets import write_sheet
from cxrgate.datasets.pixels import source_files
from cxrgate.report.gallery import FilmViewer, Overlay, Pseudonyms, hits_and_errors, side_by_side
from cxrgate.study.api import Study
from cxrgate.study.loading import (
    films_on_show,
    load_heat_maps,
    load_held_out,
    load_manifest,
    load_predictions,
)

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    paths = study.paths
    for cohort in (*study.config.internal_cohorts, *study.config.external_cohorts):
        if cohort not in study.config.cohorts_on_show:
            log.info(
                f"{cohort} is private, so no film of it is shown. "
                f"Set cohorts.{cohort}.show_films to true."
            )
    pseudonyms = Pseudonyms(paths.pseudonym_key)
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


def load_viewer(study: Study, cohort: str, pseudonyms: Pseudonyms) -> FilmViewer:
    tables = load_held_out(study, cohort)
    files = source_files(replace(tables, images=films_on_show(study, tables)))
    return FilmViewer(tables, study.config.findings, files, pseudonyms)


def load_overlays(study: Study, cohort: str) -> dict[str, Overlay]:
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


def gallery_title(study: Study, cohort: str) -> str:
    return "\n".join(filter(None, [f"Test cohort: {cohort}", study.config.notice]))
