"""The stage that looks for shortcuts."""

from cxrgate import layout
from cxrgate.cli.stages.context import load_films, load_heat_maps, load_study


def audit(model: str) -> None:
    """Probe one sealed model on the internal test set."""
    from cxrgate.audit.examine import examine
    from cxrgate.audit.figures import FIGURES_FILE, PROBES_FILE
    from cxrgate.audit.saliency import Saliency
    from cxrgate.config.study import INTERNAL
    from cxrgate.io.sheets import write_sheet
    from cxrgate.io.tables import Cohort, Origin, Predictions, save_table
    from cxrgate.models.bundle import Bundle
    from cxrgate.models.manifest import bundle_hash
    from cxrgate.render.audit_table import audit_table
    from cxrgate.render.text_tables import print_table
    from cxrgate.runtime.hardware import choose_device

    study, bundle = load_study(), Bundle.load(layout.BUNDLES / model)
    test = Cohort.load(layout.HELD_OUT / INTERNAL)
    predictions = Predictions.load(layout.PREDICTIONS / model / INTERNAL)
    development = Cohort.load(layout.DEVELOPMENT)
    probes, figures = examine(
        bundle.network.to(choose_device(study.compute.device)),
        load_films(study, test, bundle.manifest.network.size),
        Saliency(test, predictions, load_heat_maps(model, INTERNAL), bundle.manifest.findings),
        development.in_cohorts(study.cohorts_in_role("internal")),
        study.reported_findings,
    )

    folder = layout.AUDITS / model
    save_table(probes, folder / PROBES_FILE)
    write_sheet(figures, folder / FIGURES_FILE)
    Origin.of(
        folder,
        bundle=bundle_hash(layout.BUNDLES / model),
        cohort=Cohort.content_hash(layout.HELD_OUT / INTERNAL),
    ).save(folder / layout.ORIGIN_FILE)
    print_table(*audit_table(figures))
