"""Before any training, say what else than disease would predict each finding."""

import logging

from cxrgate.audit.data import audit_data
from cxrgate.audit.figures import FIGURES_FILE, MAPS_FILE
from cxrgate.data.sheets import write_sheet
from cxrgate.report.plots import signal_maps
from cxrgate.report.tables import data_audit_printout
from cxrgate.study.api import Study
from cxrgate.study.loading import load_development, load_films
from cxrgate.study.paths import write_none

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    if (size := study.config.smallest_input_size) is None:
        write_none(study.paths.data_audit, "The study trains no model.")
        return
    development = load_development(study).in_cohorts(study.config.internal_cohorts)
    films = load_films(study, development, size)
    audit = audit_data(films, study.config.reported_findings, study.config.confounders)

    folder = study.paths.data_audit
    write_sheet(audit.figures, folder / FIGURES_FILE)
    if audit.maps:
        signal_maps(audit.maps).savefig(folder / MAPS_FILE, dpi=110)
    for part in data_audit_printout(audit.figures, study.paths.relative(folder / MAPS_FILE)):
        log.info(part)
