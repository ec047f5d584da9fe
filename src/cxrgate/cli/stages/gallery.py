"""The stage that draws films: a gallery per held-out cohort, and each model's hits and errors."""

from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.cli.stages.context import load_heat_maps, load_study, load_test_cohort, load_thresholds

if TYPE_CHECKING:
    from cxrgate.config.study import Study
    from cxrgate.dossier.panels import Exhibit, Lightbox
    from cxrgate.dossier.pseudonyms import Pseudonyms
    from cxrgate.tables import Cohort, Predictions


def gallery() -> None:
    """Draw no film of a private cohort unless it opts in, and none with burned-in text."""
    from cxrgate.dossier.gallery import hits_and_errors, side_by_side
    from cxrgate.dossier.pseudonyms import Pseudonyms
    from cxrgate.sheets import write_sheet

    study = load_study()
    for name in study.cohorts.keys() - {*study.cohorts_on_show, *study.cohorts_in_role("extra")}:
        print(
            f"{name} is private, so no film of it is shown. Set cohorts.{name}.show_films to true."
        )
    pseudonyms = Pseudonyms(layout.PSEUDONYM_KEY)
    layout.GALLERY.mkdir(parents=True, exist_ok=True)

    for name in study.test_cohorts:
        cohort, predictions = load_test_cohort(study, name)
        lightbox = load_lightbox(study, cohort, pseudonyms)
        exhibits = {model: load_exhibit(model, name, predictions[model]) for model in study.models}

        title = "\n".join(filter(None, [f"Test cohort: {name}", study.notice]))
        if figure := side_by_side(lightbox, exhibits, title):
            figure.savefig(layout.GALLERY / f"{name}.png", dpi=100)
        for model, exhibit in exhibits.items():
            (folder := layout.GALLERY / model / name).mkdir(parents=True, exist_ok=True)
            for finding in study.findings:
                if figure := hits_and_errors(lightbox, exhibit, finding):
                    figure.savefig(folder / f"{finding}.jpg", dpi=130)
    write_sheet(pseudonyms.table(), layout.PSEUDONYMS)


def load_lightbox(study: "Study", cohort: "Cohort", pseudonyms: "Pseudonyms") -> "Lightbox":
    from cxrgate.cohorts.films import source_files
    from cxrgate.dossier.panels import Lightbox

    films = cohort.images[cohort.images["cohort"].isin(study.cohorts_on_show)]
    if "burned_in_annotation" in films:
        films = films[films["burned_in_annotation"].str.upper() != "YES"]
    return Lightbox(cohort, study.findings, source_files(films, study.sources), pseudonyms)


def load_exhibit(model: str, cohort: str, predictions: "Predictions") -> "Exhibit":
    from cxrgate.dossier.panels import Exhibit

    return Exhibit(predictions, load_heat_maps(model, cohort), load_thresholds(model))
