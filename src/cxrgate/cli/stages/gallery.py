"""The stage that draws films: a gallery per held-out cohort, and each model's hits and errors."""

from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.cli.stages.context import load_study, load_test_cohort

if TYPE_CHECKING:
    from cxrgate.dossier.panels import Exhibit
    from cxrgate.tables import Predictions


def gallery() -> None:
    """Draw no film of a private cohort unless it opts in, and none with burned-in text."""
    from cxrgate.cohorts.films import source_files
    from cxrgate.dossier.gallery import hits_and_errors, side_by_side
    from cxrgate.dossier.panels import Lightbox
    from cxrgate.dossier.pseudonyms import Pseudonyms
    from cxrgate.sheets import write_sheet

    study = load_study()
    for name in study.cohorts.keys() - study.cohorts_on_show:
        print(
            f"{name} is private, so no film of it is shown. Set cohorts.{name}.show_films to true."
        )
    pseudonyms = Pseudonyms(layout.PSEUDONYM_KEY)
    layout.GALLERY.mkdir(parents=True, exist_ok=True)

    for name in study.test_cohorts:
        cohort, predictions = load_test_cohort(study, name)
        films = cohort.images[cohort.images["cohort"].isin(study.cohorts_on_show)]
        if "burned_in_annotation" in films:
            films = films[films["burned_in_annotation"].str.upper() != "YES"]
        lightbox = Lightbox(cohort, study.findings, source_files(films, study.sources), pseudonyms)
        exhibits = {model: _exhibit(model, name, predictions[model]) for model in study.models}

        title = "\n".join(filter(None, [f"Test cohort: {name}", study.notice]))
        if figure := side_by_side(lightbox, exhibits, title):
            figure.savefig(layout.GALLERY / f"{name}.png", dpi=100)
        for model, exhibit in exhibits.items():
            (folder := layout.GALLERY / model / name).mkdir(parents=True, exist_ok=True)
            for finding in study.findings:
                if figure := hits_and_errors(lightbox, exhibit, finding):
                    figure.savefig(folder / f"{finding}.jpg", dpi=130)
    write_sheet(pseudonyms.table(), layout.PSEUDONYMS)


def _exhibit(model: str, cohort: str, predictions: "Predictions") -> "Exhibit":
    import numpy as np

    from cxrgate.dossier.panels import Exhibit
    from cxrgate.models.manifest import MANIFEST_FILE, Manifest

    maps = layout.PREDICTIONS / model / cohort / layout.HEAT_MAPS_FILE
    thresholds = Manifest.load(layout.BUNDLES / model / MANIFEST_FILE).thresholds
    return Exhibit(predictions, np.load(maps, mmap_mode="r") if maps.exists() else None, thresholds)
