"""Read annotated reports from a sheet, doccano, Label Studio or Open-i, into one corpus."""

import logging
import tarfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError

from cxrgate.data.details import spell_details
from cxrgate.data.findings import canonical_name
from cxrgate.data.sheets import read_text
from cxrgate.data.tables import SPLITS
from cxrgate.errors import InputError, suggest
from cxrgate.labeller.config import CorpusSettings, Source
from cxrgate.labeller.corpus import Corpus, Report, Span, open_reports, with_splits
from cxrgate.labeller.synthetic import make_reports

type Mark = tuple[int, int, str]

OPENI_SECTIONS = ("FINDINGS", "IMPRESSION")
OPENI_TEST_EVERY = 5
OPENI_NOT_CODED = ["no indexing"]

log = logging.getLogger(__name__)


def read_table(path: Path, source: Source, labels: Sequence[str]) -> list[Report]:
    sheet = open_reports(path)
    meanings: dict[str, str | None] = {label: label for label in labels}
    meanings |= {canonical_name(term): label for term, label in source.terms.items()}
    columns: dict[str, pd.Series] = {}
    for column in map(str, sheet.cells):
        if label := meanings.get(column):
            own = sheet.labels(column).astype("boolean")
            # Kleene's "or", for columns that mean one label.
            columns[label] = own | columns.get(label, False)
    if not columns:
        raise InputError(
            f"{path} has no column for any label.\n"
            "Add one, or map a heading to a label under the source's `terms`."
        )
    details = pd.DataFrame({"text": sheet.cells["text"]})
    if "patient_id" in sheet.cells:
        details["patient"] = sheet.patients()
    if "split" in sheet.cells:
        details["split"] = splits = spell_details("split", sheet.names("split"))
        sheet.refuse(~splits.isin(SPLITS), "split", "is no split", f"Use {', '.join(SPLITS)}.")
        if "patient" in details:
            divided = splits.groupby(details["patient"]).transform("nunique") > 1
            sheet.refuse(divided, "patient_id", "is in two splits", "Put each patient in one.")
    rows = zip(details.to_dict("records"), pd.DataFrame(columns).to_dict("records"), strict=True)
    return [
        Report.model_validate(
            own | {"labels": {label: value for label, value in row.items() if pd.notna(value)}}
        )
        for own, row in rows
    ]


class _Entity(BaseModel):
    start_offset: int
    end_offset: int
    label: str


class _DoccanoLine(BaseModel):
    text: str = Field(validation_alias=AliasChoices("text", "data"))
    marks: list[Mark | _Entity] = Field(
        validation_alias=AliasChoices("label", "labels", "entities")
    )


class _Value(BaseModel):
    start: int | None = None
    end: int | None = None
    labels: list[str] = []


class _Result(BaseModel):
    value: _Value = _Value()


class _Annotation(BaseModel):
    result: list[_Result]
    was_cancelled: bool = False


class _Text(BaseModel):
    text: str


class _Task(BaseModel):
    data: _Text
    annotations: list[_Annotation]


def read_doccano(path: Path, source: Source, labels: Sequence[str]) -> list[Report]:
    reports = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            where = f"{path}, line {number}"
            entry = _parsed(TypeAdapter(_DoccanoLine), line, where, "doccano as JSONL")
            marks = [
                (mark.start_offset, mark.end_offset, mark.label)
                if isinstance(mark, _Entity)
                else mark
                for mark in entry.marks
            ]
            reports.append(_report(entry.text, marks, source, labels, where))
    return reports


def read_label_studio(path: Path, source: Source, labels: Sequence[str]) -> list[Report]:
    tasks = _parsed(TypeAdapter(list[_Task]), read_text(path), str(path), "Label Studio as JSON")
    reports = []
    for number, task in enumerate(tasks, start=1):
        where, text = f"{path}, task {number}", task.data.text
        done = [annotation for annotation in task.annotations if not annotation.was_cancelled]
        if len(done) > 1:
            raise InputError(f"{where} has {len(done)} annotations. Keep the agreed one.")
        marks = []
        for value in (result.value for annotation in done for result in annotation.result):
            if value.start is not None and value.end is not None:
                marks += [(value.start, value.end, label) for label in value.labels]
        reports.append(_report(text, marks, source, labels, where))
    return reports


def _parsed[T](shape: TypeAdapter[T], text: str, where: str, export: str) -> T:
    try:
        return shape.validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "its JSON"
        raise InputError(f"{where}, {field}: {first['msg']}.\nExport it from {export}.") from error


def _report(
    text: str, marks: Iterable[Mark], source: Source, labels: Sequence[str], where: str
) -> Report:
    """Join marks with equal ends into one span, which is how both tools give it several labels."""
    meanings: dict[str, str | None] = {label: label for label in labels}
    meanings |= {canonical_name(term): label for term, label in source.terms.items()}
    labels_at: defaultdict[tuple[int, int], set[str | None]] = defaultdict(set)
    for start, end, term in marks:
        if not 0 <= start < end <= len(text):
            raise InputError(
                f'{where}: the span "{term}" from {start} to {end} is out of range, in a text of '
                f"{len(text):,} characters.\nExport the text that was annotated, unchanged."
            )
        if canonical_name(term) not in meanings:
            raise InputError(
                f'{where}: "{term}" is not a label. {suggest(canonical_name(term), labels)}\n'
                "Add it to `labels`, or map it under the source's `terms`."
            )
        labels_at[start, end].add(meanings[canonical_name(term)])
    for first, second in pairwise(sorted(labels_at)):
        if second[0] < first[1]:
            raise InputError(
                f"{where}: the spans from {first[0]} to {first[1]} and from {second[0]} to "
                f"{second[1]} overlap.\nGive them the same ends, or part them."
            )
    # A report that nobody has marked has not been read yet. It is not normal.
    if not labels_at:
        return Report(text=text, labels={})
    spans = [
        Span(start=start, end=end, labels=sorted(filter(None, own)))
        for (start, end), own in sorted(labels_at.items())
    ]
    present = {label for span in spans for label in span.labels}
    return Report(text=text, labels={label: label in present for label in labels}, spans=spans)


class _Rule(BaseModel):
    heading: str
    any_qualifier: set[str] | None = None
    not_qualifier: set[str] = set()

    def matches(self, code: list[str]) -> bool:
        heading, qualifiers = code[0], set(code[1:])
        is_qualified = self.any_qualifier is None or bool(qualifiers & self.any_qualifier)
        return heading == self.heading and is_qualified and not qualifiers & self.not_qualifier


class _Meaning(BaseModel):
    rules: list[_Rule]
    fit: str = "direct"


class _Mapping(BaseModel):
    nine: dict[str, _Meaning]
    labels45: dict[str, _Meaning]


def read_openi(path: Path, source: Source, labels: Sequence[str]) -> list[Report]:
    return list(numbered_reports(path, source, labels).values())


def numbered_reports(path: Path, source: Source, labels: Sequence[str]) -> dict[int, Report]:
    """Read Open-i's reports by number. A label that their MeSH coding cannot give is unknown."""
    rules = _rules_in(source.mapping or path)
    reports = {}
    for number, citation in _citations(path):
        texts = (citation.findtext(f".//AbstractText[@Label='{name}']") for name in OPENI_SECTIONS)
        codes = [
            [" ".join(part.lower().split()) for part in (major.text or "").split("/")]
            for major in citation.iterfind("MeSH/major")
        ]
        is_coded = any(code != OPENI_NOT_CODED for code in codes)
        reports[number] = Report(
            text="\n".join(
                f"{name}: {text}" for name, text in zip(OPENI_SECTIONS, texts, strict=True) if text
            ),
            labels={
                label: any(rule.matches(code) for rule in rules[label] for code in codes)
                for label in labels
                if is_coded and label in rules
            },
            split=None if number % OPENI_TEST_EVERY else "test",
        )
    return dict(sorted(reports.items()))


def _rules_in(path: Path) -> dict[str, list[_Rule]]:
    try:
        mapping = _Mapping.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is no mapping of MeSH terms. See docs/reports.md.") from error
    meanings = mapping.labels45 | mapping.nine
    return {
        label: meaning.rules
        for label, meaning in meanings.items()
        if meaning.fit in ("direct", "approx")
    }


def _citations(path: Path) -> Iterator[tuple[int, ElementTree.Element]]:
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.name.endswith(".xml") and (file := archive.extractfile(member)):
                    yield int(Path(member.name).stem), ElementTree.parse(file).getroot()
    except (tarfile.TarError, EOFError, ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path} is not Open-i's NLMCXR_reports.tgz: {error}") from error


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
        sources.append([_with_only_labels(known, report) for report in given if report.words])
        empty += len(given) - len(sources[-1])
    reports: list[Report] = []
    for place, own in enumerate(sources, start=1):
        # A later source may fix a patient's split. Its texts don't count, as many are templates.
        later = [
            report.model_copy(update={"text": ""})
            for report in chain(*sources[place:])
            if report.split
        ]
        reports += with_splits(own, settings.split, others=[*later, *reports])
    splits = Counter(
        patient for patient, _ in {(report.patient, report.split) for report in reports}
    )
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


def _with_only_labels(known: list[str], report: Report) -> Report:
    labels = {label: report.labels[label] for label in known if label in report.labels}
    return report.model_copy(update={"labels": labels})
