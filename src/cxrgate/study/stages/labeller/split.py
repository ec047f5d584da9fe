"""Read every source, and write the development and test reports apart."""

import logging

from cxrgate.labeller.corpus import Corpus, Report, open_reports
from cxrgate.labeller.sources import gather
from cxrgate.study.labeller import LabellerStudy

log = logging.getLogger(__name__)


def run(study: LabellerStudy) -> None:
    corpus, empty = gather(study.config.corpus.within(study.folder))
    training, validation = corpus.in_split("train"), corpus.in_split("validation")
    test = corpus.in_split("test")
    Corpus(reports=training + validation).save(study.paths.development)
    Corpus(reports=test).save(study.paths.test)

    prose = [Report(text=report.text, labels={}) for report in training]
    for sheet in dict.fromkeys(one.reports for one in study.config.pretrainings if one.reports):
        held_out = {tuple(report.words.spellings) for report in validation + test}
        texts = open_reports(study.folder / sheet).cells["text"]
        extra = (Report(text=text, labels={}) for text in texts)
        prose += [report for report in extra if tuple(report.words.spellings) not in held_out]
    Corpus(reports=prose).save(study.paths.prose)
    log.info(
        f"{len(training):,} reports to train on, {len(validation):,} to validate on and "
        f"{len(test):,} to test on. {empty:,} have no findings to read, and are left out."
    )
