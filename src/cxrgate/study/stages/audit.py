"""Audit one model for shortcuts, on the internal test set or the cohort that stands in."""

import logging

from cxrgate.audit.api import run_audit
from cxrgate.audit.figures import EXAMPLES_FILE, FIGURES_FILE, RELIANCE_FILE
from cxrgate.audit.saliency import Saliency
from cxrgate.data.predictions import Predictions
from cxrgate.data.sheets import write_sheet
from cxrgate.data.tables import save_table
from cxrgate.models.bundle import open_bundle
from cxrgate.report.tables import audit_printout
from cxrgate.study.api import Study
from cxrgate.study.freshness import current_origin
from cxrgate.study.loading import (
    bundle_of,
    load_films,
    load_heat_maps,
    load_held_out,
    load_manifest,
)
from cxrgate.study.paths import ORIGIN_FILE

log = logging.getLogger(__name__)


def run(study: Study, name: str) -> None:
    cohort = study.config.audited_cohort
    test, maps = load_held_out(study, cohort), load_heat_maps(study, name, cohort)
    predictions = Predictions.load(study.paths.predictions / name / cohort)
    saliency = Saliency(test, predictions, maps, load_manifest(study, name).findings)
    runnable = None
    if load_manifest(study, name).can_run and test.has_films:
        bundle = bundle_of(study, name)
        model = open_bundle(bundle, study.compute.device, study=study.folder, trust_code=True)
        runnable = model, load_films(study, test, model.size)
    audit = run_audit(
        saliency, study.config.reported_findings, study.config.confounders, runnable=runnable
    )

    folder = study.paths.audits / name
    save_table(audit.reliance, folder / RELIANCE_FILE)
    save_table(audit.examples, folder / EXAMPLES_FILE)
    write_sheet(audit.figures, folder / FIGURES_FILE)
    current_origin(study, name, cohort, folder).save(folder / ORIGIN_FILE)
    for part in audit_printout(audit.figures):
        log.info(part)
