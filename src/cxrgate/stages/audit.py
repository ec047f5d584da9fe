"""Probe one sealed model for shortcuts, on the internal test set."""

import logging

from cxrgate.audit.api import run_probes
from cxrgate.audit.figures import EXAMPLES_FILE, FIGURES_FILE, PROBES_FILE, RELIANCE_FILE
from cxrgate.audit.saliency import Saliency
from cxrgate.inference.network_model import NetworkModel
from cxrgate.io.sheets import write_sheet
from cxrgate.io.tables import INTERNAL, Predictions, save_table
from cxrgate.render.audit_table import audit_printout
from cxrgate.study.api import Study
from cxrgate.study.freshness import current_origin
from cxrgate.study.loading import (
    bundle_of,
    load_development,
    load_films,
    load_heat_maps,
    load_held_out,
)
from cxrgate.study.paths import ORIGIN_FILE

log = logging.getLogger(__name__)


def run(study: Study, name: str) -> None:
    model = NetworkModel.load(bundle_of(study, name), study.device, study=study.folder)
    test = load_held_out(study, INTERNAL)
    predictions = Predictions.load(study.paths.predictions / name / INTERNAL)
    audit = run_probes(
        model,
        load_films(study, test, model.size),
        Saliency(test, predictions, load_heat_maps(study, name, INTERNAL), model.findings),
        load_development(study).in_cohorts(study.config.internal_cohorts),
        study.config.reported_findings,
        study.config.confounders,
    )

    folder = study.paths.audits / name
    save_table(audit.probes, folder / PROBES_FILE)
    save_table(audit.reliance, folder / RELIANCE_FILE)
    save_table(audit.examples, folder / EXAMPLES_FILE)
    write_sheet(audit.figures, folder / FIGURES_FILE)
    current_origin(study, name, INTERNAL, folder).save(folder / ORIGIN_FILE)
    for part in audit_printout(audit.figures):
        log.info(part)
