"""Span annotations, as doccano and Label Studio export them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError

from cxrgate.config.labeller import Source
from cxrgate.errors import InputError, suggest
from cxrgate.findings import canonical_name
from cxrgate.io.sheets import read_text
from cxrgate.labeller.corpus import Report, Span

type Mark = tuple[int, int, str]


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
