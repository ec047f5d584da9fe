"""One module per kind of export. Each gives reports, and `gather` makes a corpus of them."""

import logging
from collections import Counter
from itertools import chain

from cxrgate.config.labeller import CorpusSettings, Source
from cxrgate.errors import InputError
from cxrgate.labeller.corpus import Corpus, Report, with_splits
from cxrgate.labeller.sources.openi import read_openi
from cxrgate.labeller.sources.spans import read_doccano, read_label_studio
from cxrgate.labeller.sources.synthetic import make_reports
from cxrgate.labeller.sources.table import read_table

log = logging.getLogger(__name__)

READERS = {
    "doccano": read_doccano,
    "label_studio": read_label_studio,
    "openi": read_openi,
    "table": read_table,
}


def gather(settings: CorpusSettings) -> tuple[Corpus, int]:
    """Give the corpus, and the number of reports left out for having nothing to read."""
    sources, empty = [], 0
    for source in settings.sources.values():
        given = _read(source, settings)
        known = source.annotated or settings.labels
        sources.append([_knowing_only(known, report) for report in given if report.words])
        empty += len(given) - len(sources[-1])
    reports: list[Report] = []
    for place, own in enumerate(sources, start=1):
        # A later source may fix a patient's split. Its texts don't count, as many are templates.
        later = [
            one.model_copy(update={"text": ""}) for one in chain(*sources[place:]) if one.split
        ]
        reports += with_splits(own, settings.split, others=[*later, *reports])
    splits = Counter(patient for patient, _ in {(one.patient, one.split) for one in reports})
    if straddling := sum(count > 1 for patient, count in splits.items() if patient):
        log.warning(f"The sources put {straddling:,} patient ids into two splits each.")

    corpus = Corpus(reports=reports)
    for split in ("train", "validation", "test"):
        if not corpus.in_split(split):
            raise InputError(f"The {split} split has no report. Add reports, or change `split`.")
    return corpus, empty


def _read(source: Source, settings: CorpusSettings) -> list[Report]:
    if source.path is None:
        return make_reports(source.reports or 0, seed=settings.seed)
    return READERS[source.format](source.path, source, settings.labels)


def _knowing_only(known: list[str], report: Report) -> Report:
    labels = {label: report.labels[label] for label in known if label in report.labels}
    return report.model_copy(update={"labels": labels})
