"""The stage that draws each held-out cohort's gallery."""

from cxrgate import layout
from cxrgate.cli.stages.context import load_study, load_test_cohort


def gallery() -> None:
    """Draw films only from cohorts that params.yaml marks as not private."""
    import numpy as np

    from cxrgate.cohorts.films import source_files
    from cxrgate.dossier.gallery import Exhibit, draw_gallery

    study = load_study()
    public = [name for name, cohort in study.cohorts.items() if not cohort.private]
    for name in study.cohorts.keys() - public:
        print(f"{name} is private, so no film of it is shown. Set cohorts.{name}.private to false.")

    layout.GALLERY.mkdir(parents=True, exist_ok=True)
    for name in study.test_cohorts:
        cohort, predictions = load_test_cohort(study, name)
        exhibits = {}
        for model in study.models:
            maps = layout.PREDICTIONS / model / name / layout.HEAT_MAPS_FILE
            heat_maps = np.load(maps, mmap_mode="r") if maps.exists() else None
            exhibits[model] = Exhibit(predictions[model], heat_maps)
        files = source_files(cohort.images[cohort.images["cohort"].isin(public)], study.sources)
        title = "\n".join(filter(None, [f"Test cohort: {name}", study.notice]))
        if figure := draw_gallery(cohort, exhibits, study.findings, files=files, title=title):
            figure.savefig(layout.GALLERY / f"{name}.png", dpi=100)
