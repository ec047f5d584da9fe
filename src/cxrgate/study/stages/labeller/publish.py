"""Register the labeller, and give its figures."""

import logging

from cxrgate.data.tables import (
    load_metrics,
)
from cxrgate.labeller.metrics import FIGURES, overall
from cxrgate.labeller.records import LabellerRecord
from cxrgate.registry.connection import connect, explaining_failures
from cxrgate.registry.labellers import publish_labeller
from cxrgate.report.text import TextTable
from cxrgate.study.labeller import LabellerStudy

log = logging.getLogger(__name__)


def run(study: LabellerStudy) -> None:
    paths, record = study.paths, LabellerRecord.load(study.paths.training)
    with explaining_failures():
        connection = connect(study.name, study.folder)
        version = publish_labeller(connection, study.config, record, paths.labeller, paths.metrics)
    rows = [
        [
            *(row["level"], row["label"], row["metric"]),
            "{estimate:.3f} ({ci_low:.3f}, {ci_high:.3f})".format_map(row),
        ]
        for row in overall(load_metrics(paths.metrics, FIGURES)).to_dict("records")
    ]
    log.info(TextTable(["Level", "Of", "Metric", "Estimate (95% interval)"], rows))
    folder, metrics = map(paths.relative, (paths.labeller, paths.metrics))
    log.info(f"The labeller is in {folder}, and is models:/{study.name}/{version}.")
    log.info(f"Each label's figures are in {metrics}.")
    if study.config.notice:
        log.info(study.config.notice)
