"""Line up a set of users' tables for evaluation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from cxrgate.data.findings import can_supply, canonical_name, parts_of
from cxrgate.data.sheets import Sheet, Table, TableSource, hash_table, table_source
from cxrgate.data.tables import BOXES, Cohort, Predictions, conform, model_labelled
from cxrgate.data.test_set import Cases, JoinedTables
from cxrgate.datasets.reader import IN_PIXELS, are_fractions
from cxrgate.errors import InputError, suggest
from cxrgate.metrics import inputs


@dataclass(frozen=True)
class Reading:
    """How a user's tables differ from ours."""

    headings: inputs.Headings = field(default_factory=dict)
    awaiting_labels: bool = False

    @classmethod
    def of(
        cls, columns: Mapping[str, str | Iterable[str]] | None, *, awaiting_labels: bool
    ) -> Self:
        headings: dict[str, str] = {}
        for name, theirs in (columns or {}).items():
            for heading in [theirs] if isinstance(theirs, str) else theirs:
                ours = canonical_name(name)
                if headings.setdefault(canonical_name(heading), ours) != ours:
                    raise InputError(f'`columns` gives "{heading}" two meanings. Keep one.')
        return cls(headings, awaiting_labels)

    def open(self, table: TableSource, *columns: str, may_be_empty: bool = False) -> Sheet:
        return inputs.open_sheet(table, *columns, may_be_empty=may_be_empty, headings=self.headings)

    def labelled(self, sheet: Sheet, known: "pd.Series[str]") -> Sheet:
        """Drop the films that await labels. If that is all of them, the ids differ in form."""
        is_known = sheet.names("image_id").isin(known)
        return sheet.where(is_known) if self.awaiting_labels and is_known.any() else sheet

    def refuse_unused(self, tables: Iterable[TableSource]) -> None:
        """A mistyped heading would leave the patients, or a subgroup, unread."""
        if self.headings:
            sheets = (self.open(table, may_be_empty=True) for table in tables)
            seen = {canonical_name(one) for sheet in sheets for one in sheet.headings.values()}
            for heading in sorted(self.headings.keys() - seen):
                raise InputError(f'`columns`: no table has "{heading}". {suggest(heading, seen)}')


@dataclass(frozen=True)
class InputTables:
    """The truth about some films, and each model's tables."""

    truth: TableSource
    scores: Mapping[str, TableSource]
    images: TableSource | None = None
    boxes: TableSource | None = None
    detections: Mapping[str, TableSource] = field(default_factory=dict)
    reading: Reading = field(default_factory=Reading)

    @classmethod
    def of(
        cls,
        truth: Table,
        scores: Mapping[str, Table],
        images: Table | None = None,
        boxes: Table | None = None,
        detections: Mapping[str, Table] | None = None,
        *,
        role: str = "",
    ) -> Self:
        """Name each DataFrame after its argument. `role` is any prefix that those have."""

        def named(tables: Mapping[str, Table], kind: str) -> dict[str, TableSource]:
            if not isinstance(tables, Mapping):
                raise InputError(f"`{role}{kind}` must map each model's name to its table.")
            return {
                str(model): table_source(one, f"{model} {role}{kind}")
                for model, one in tables.items()
            }

        if detections is not None and len(detections) and boxes is None:
            raise InputError("`detections` needs `boxes`.")
        return cls(
            table_source(truth, f"{role}truth"),
            named(scores, "scores"),
            None if images is None else table_source(images, f"{role}images"),
            None if boxes is None else table_source(boxes, "boxes"),
            {} if detections is None else named(detections, "detections"),
        )

    def given(self) -> dict[str, TableSource]:
        tables = (
            {"truth": self.truth, "images": self.images, "boxes": self.boxes}
            | {f"scores.{model}": table for model, table in self.scores.items()}
            | {f"detections.{model}": table for model, table in self.detections.items()}
        )
        return {name: table for name, table in tables.items() if table}

    def hashes(self) -> dict[str, str]:
        return {name: hash_table(table) for name, table in self.given().items()}


@dataclass(frozen=True)
class JoinedInputs:
    images: pd.DataFrame
    findings: list[Cases]
    model_labelled: set[str]
    notes: list[str]
    """What a reader of the results should know about the tables."""
    names_patients: bool
    unlisted_in_truth: int
    """How many films only the images table lists."""
    awaiting_labels: int
    """How many have a score, and are not in the truth table yet."""


def join_inputs(
    tables: InputTables, findings: Sequence[str], words: inputs.Words, *, iou: float = 0.5
) -> JoinedInputs:
    """Read and join the tables. With no `findings`, take all that the truth table labels."""
    reading, headings = tables.reading, tables.reading.headings
    truth_sheet = reading.open(tables.truth)
    score_sheets = {model: reading.open(path) for model, path in tables.scores.items()}
    findings = findings or _labelled_findings(truth_sheet, list(score_sheets.values()))
    truth = inputs.read_truth(truth_sheet, findings, words)
    films = truth["image_id"].drop_duplicates().reset_index(drop=True)
    images, others = films.to_frame(), 0
    if tables.images:
        images, others = inputs.read_images(tables.images, films, headings)
    awaiting = 0
    if reading.awaiting_labels:
        scored = pd.concat([sheet.names("image_id") for sheet in score_sheets.values()])
        awaiting = scored[~scored.isin(films)].nunique()
        score_sheets = {model: reading.labelled(one, films) for model, one in score_sheets.items()}
    patients = _patients_of(images, [truth_sheet, *score_sheets.values()])
    cohort = Cohort(
        images.assign(patient_id=images["image_id"] if patients is None else patients),
        truth,
        inputs.read_boxes(tables.boxes, truth, headings) if tables.boxes else conform([], BOXES),
    )

    offered = {
        sheet.path: inputs.offered_findings(sheet)
        for sheet in (truth_sheet, *score_sheets.values())
    }
    if tables.boxes:
        offered[tables.boxes] = list(cohort.boxes["finding"].unique())
    predictions = {}
    for model, sheet in score_sheets.items():
        detections = None
        if path := tables.detections.get(model):
            marks = reading.labelled(inputs.open_detections(path, headings), films)
            detections = inputs.read_detections(marks, films)
            _refuse_two_scales({tables.boxes: cohort.boxes, path: detections})
            offered[path] = list(detections["finding"].unique())
        predictions[model] = Predictions(inputs.read_scores(sheet, findings, films), detections)

    used = {name for finding in findings for name in (finding, *parts_of(finding))}
    notes = [
        f"Not evaluated from {path.name}: {', '.join(unused)}."
        for path, names in offered.items()
        if (unused := sorted(set(names) - used))
    ]
    if _is_in_fractions(cohort.boxes):
        notes.append("The boxes are fractions of the film, and any marks are taken to be so too.")
    joined = JoinedTables(cohort, predictions, iou=iou)
    if by_model := model_labelled(truth):
        notes.append(f"The truth is model-labelled for: {', '.join(sorted(by_model))}.")
    cases = list(map(joined.cases, findings))
    unlisted, names_patients = max(0, others - awaiting), patients is not None
    return JoinedInputs(cohort.images, cases, by_model, notes, names_patients, unlisted, awaiting)


def _patients_of(images: pd.DataFrame, sheets: Sequence[Sheet]) -> "pd.Series[str] | None":
    """Take the patients from the first table that names them."""
    if "patient_id" in images:
        return images["patient_id"]
    for sheet in sheets:
        if "patient_id" in sheet.cells:
            # A table of scores may lack a film, but only one with no label to count.
            named = images["image_id"].map(inputs.read_patients(sheet))
            return named.fillna(images["image_id"])
    return None


def _is_in_fractions(boxes: pd.DataFrame) -> bool:
    return not boxes.empty and bool(are_fractions(boxes).all())


def _refuse_two_scales(tables: Mapping[TableSource | None, pd.DataFrame]) -> None:
    """No mark could hit a lesion. Where both are fractions, their overlap is still right."""
    scales = {_is_in_fractions(boxes): path for path, boxes in tables.items() if not boxes.empty}
    if len(scales) > 1:
        raise InputError(
            f"{scales[True]} gives its boxes as fractions of the film, and {scales[False]} in "
            f"pixels.\n{IN_PIXELS}"
        )


def _labelled_findings(truth: Sheet, scores: Sequence[Sheet]) -> list[str]:
    findings = inputs.offered_findings(truth)
    if "finding" not in truth.cells:
        # A wide table's other columns, such as sex, are told from findings by having no scores.
        scored = {name for sheet in scores for name in inputs.offered_findings(sheet)}
        findings = [name for name in findings if can_supply(name, scored)]
    if not findings:
        raise InputError(
            f"{truth.path} labels no finding that has scores.\nGive it the columns image_id, "
            "finding and label, or a column for each finding, named as in the score files."
        )
    return sorted(findings)
