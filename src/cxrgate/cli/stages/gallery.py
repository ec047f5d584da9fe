"""The stage that draws films: a gallery per held-out cohort, and each model's hits and errors."""

from dataclasses import replace
from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.cli.stages.context import load_heat_maps, load_study, load_test_cohort, load_thresholds

if TYPE_CHECKING:
    from cxrgate.config.study import StudyConfig
    from cxrgate.io.tables import Cohort, Predictions
    from cxrgate.render.figures.pseudonyms import Pseudonyms
    from cxrgate.render.figures.viewer import FilmViewer, Overlay


def gallery() -> None:
    """Draw no film of a private cohort unless it opts in, and none with burned-in text."""
    from cxrgate.io.sheets import write_sheet
    from cxrgate.render.figures.gallery import hits_and_errors, side_by_side
    from cxrgate.render.figures.pseudonyms import Pseudonyms

    study = load_study()
    for name in study.cohorts.keys() - {*study.cohorts_on_show, *study.cohorts_in_role("extra")}:
        print(
            f"{name} is private, so no film of it is shown. Set cohorts.{name}.show_films to true."
        )
    pseudonyms = Pseudonyms(layout.PSEUDONYM_KEY)
    layout.GALLERY.mkdir(parents=True, exist_ok=True)

    for name in study.test_cohorts:
        cohort, predictions = load_test_cohort(study, name)
        viewer = load_lightbox(study, cohort, pseudonyms)
        overlays = {model: load_exhibit(model, name, predictions[model]) for model in study.models}

        title = "\n".join(filter(None, [f"Test cohort: {name}", study.notice]))
        if figure := side_by_side(viewer, overlays, title):
            figure.savefig(layout.GALLERY / f"{name}.png", dpi=100)
        for model, overlay in overlays.items():
            (folder := layout.GALLERY / model / name).mkdir(parents=True, exist_ok=True)
            for finding in study.findings:
                if figure := hits_and_errors(viewer, overlay, finding):
                    figure.savefig(folder / f"{finding}.jpg", dpi=130)
    write_sheet(pseudonyms.table(), layout.PSEUDONYMS)


def load_lightbox(study: "StudyConfig", cohort: "Cohort", pseudonyms: "Pseudonyms") -> "FilmViewer":
    from cxrgate.cohorts.dataset import source_files
    from cxrgate.render.figures.viewer import FilmViewer

    films = cohort.images[cohort.images["cohort"].isin(study.cohorts_on_show)]
    if "burned_in_annotation" in films:
        films = films[films["burned_in_annotation"].str.upper() != "YES"]
    return FilmViewer(
        cohort,
        study.findings,
        source_files(replace(cohort, images=films, sources=study.sources)),
        pseudonyms,
    )


def load_exhibit(model: str, cohort: str, predictions: "Predictions") -> "Overlay":
    from cxrgate.render.figures.viewer import Overlay

    return Overlay(predictions, load_heat_maps(model, cohort), load_thresholds(model))
