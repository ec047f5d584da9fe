"""The stages of a report labeller's dvc.yaml that train nothing."""

import json
import logging

from cxrgate.data.sheets import file_of
from cxrgate.data.tables import load_metrics
from cxrgate.errors import InputError
from cxrgate.labeller import metrics
from cxrgate.labeller.corpus import Corpus, Report, labelled_segments, open_reports
from cxrgate.labeller.metrics import FIGURES, overall
from cxrgate.labeller.records import LabellerRecord
from cxrgate.labeller.sources import gather
from cxrgate.report.text import TextTable
from cxrgate.study.fingerprints import LABELLER_INPUTS, write_fingerprints
from cxrgate.study.loading import LabellerFolder
from cxrgate.study.paths import PARAMS

log = logging.getLogger(__name__)


def configure(study: LabellerFolder) -> None:
    """Check params.yaml and the sources, and write each stage's fingerprint."""
    for path in study.config.input_files:
        if not file_of(study.folder / path).is_file():
            raise InputError(
                f"{PARAMS} names {path}, and there is no such file.\n"
                "Put it there, or fetch it with `dvc pull`. docs/reports.md lists the formats."
            )
    write_fingerprints(study, LABELLER_INPUTS)


def split(study: LabellerFolder) -> None:
    """Read every source, and write the development and test reports apart."""
    corpus, empty = gather(study.config.corpus.within(study.folder))
    training, validation = corpus.in_split("train"), corpus.in_split("validation")
    test = corpus.in_split("test")
    Corpus(reports=training + validation).save(study.paths.development)
    Corpus(reports=test).save(study.paths.test)

    prose = [Report(text=report.text, labels={}) for report in training]
    for sheet in dict.fromkeys(step.reports for step in study.config.pretrainings if step.reports):
        held_out = {tuple(report.words.spellings) for report in validation + test}
        texts = open_reports(study.folder / sheet).cells["text"]
        extra = (Report(text=text, labels={}) for text in texts)
        prose += [report for report in extra if tuple(report.words.spellings) not in held_out]
    Corpus(reports=prose).save(study.paths.prose)
    log.info(
        f"{len(training):,} reports to train on, {len(validation):,} to validate on and "
        f"{len(test):,} to test on. {empty:,} have no findings to read, and are left out."
    )


def evaluate(study: LabellerFolder) -> None:
    """Score the exported labeller on the test reports."""
    from cxrgate.labeller.bundle import Labeller, read_annotated

    paths = study.paths
    labeller, test = Labeller.load(paths.labeller), Corpus.load(paths.test).reports
    readings = read_annotated(labeller.network, test)
    figures = metrics.evaluate(
        test,
        [labelled_segments(reading, labeller.manifest.thresholds) for reading in readings],
        labeller.manifest,
        headline=study.config.headline,
        development=Corpus.load(paths.development).reports,
    )
    figures.to_csv(paths.metrics, index=False)
    means = overall(figures)
    keys = means["level"] + "_" + means["label"] + "_" + means["metric"]
    headlines = dict(zip(keys, means["estimate"], strict=True))
    paths.headline_metrics.write_text(json.dumps(headlines, indent=2))


def publish(study: LabellerFolder) -> None:
    """Register the labeller, and give its figures."""
    from cxrgate.registry.connection import connect, explaining_failures
    from cxrgate.registry.labellers import publish_labeller

    paths, record = study.paths, LabellerRecord.load(study.paths.training)
    with explaining_failures():
        connection = connect(study.config.name, study.folder)
        version = publish_labeller(connection, study.config, record, paths.labeller, paths.metrics)
    rows = [
        [
            *(row["level"], row["label"], row["metric"]),
            "{estimate:.3f} ({ci_low:.3f}, {ci_high:.3f})".format_map(row),
        ]
        for row in overall(load_metrics(paths.metrics, FIGURES)).to_dict("records")
    ]
    log.info(TextTable(["Level", "Of", "Metric", "Estimate (95% interval)"], rows))
    folder, table = map(paths.relative, (paths.labeller, paths.metrics))
    log.info(f"The labeller is in {folder}, and is models:/{study.config.name}/{version}.")
    log.info(f"Each label's figures are in {table}.")
    if study.config.notice:
        log.info(study.config.notice)
