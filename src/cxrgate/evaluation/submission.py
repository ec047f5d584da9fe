"""Line up a set of users' files for evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from cxrgate.errors import InputError
from cxrgate.evaluation import inputs
from cxrgate.evaluation.cases import Cases, JoinedTables
from cxrgate.findings import can_supply, parts_of
from cxrgate.io.sheets import Sheet
from cxrgate.io.tables import BOXES, Cohort, Predictions, conform, model_labelled


@dataclass(frozen=True)
class InputTables:
    """The truth about some films, and each model's files."""

    truth: Path
    scores: Mapping[str, Path]
    images: Path | None = None
    boxes: Path | None = None
    detections: Mapping[str, Path] = field(default_factory=dict)

    def paths(self) -> dict[str, Path]:
        tables = {"truth": self.truth, "images": self.images, "boxes": self.boxes}
        return (
            {name: path for name, path in tables.items() if path}
            | {f"scores.{model}": path for model, path in self.scores.items()}
            | {f"detections.{model}": path for model, path in self.detections.items()}
        )


@dataclass(frozen=True)
class JoinedInputs:
    images: pd.DataFrame
    findings: list[Cases]
    model_labelled: set[str]
    notes: list[str]
    """What a reader of the results should know about the files."""


def join_inputs(
    files: InputTables, findings: Sequence[str], words: inputs.Words, *, iou: float = 0.5
) -> JoinedInputs:
    """Read and join the files. With no `findings`, take all that the truth table labels."""
    truth_sheet = inputs.open_sheet(files.truth)
    score_sheets = {model: inputs.open_sheet(path) for model, path in files.scores.items()}
    findings = findings or _labelled_findings(truth_sheet, list(score_sheets.values()))
    truth = inputs.read_truth(truth_sheet, findings, words)
    films = truth["image_id"].drop_duplicates().reset_index(drop=True)
    cohort = Cohort(
        inputs.read_images(files.images, films)
        if files.images
        else pd.DataFrame({"image_id": films, "patient_id": films}),
        truth,
        inputs.read_boxes(files.boxes, truth) if files.boxes else conform([], BOXES),
    )

    offered = {
        sheet.path: inputs.offered_findings(sheet)
        for sheet in (truth_sheet, *score_sheets.values())
    }
    if files.boxes:
        offered[files.boxes] = list(cohort.boxes["finding"].unique())
    predictions = {}
    for model, sheet in score_sheets.items():
        detections = None
        if path := files.detections.get(model):
            detections = inputs.read_detections(path, films)
            offered[path] = list(detections["finding"].unique())
        predictions[model] = Predictions(inputs.read_scores(sheet, findings, films), detections)

    used = {name for finding in findings for name in (finding, *parts_of(finding))}
    notes = [
        f"Not evaluated from {path.name}: {', '.join(unused)}."
        for path, names in offered.items()
        if (unused := sorted(set(names) - used))
    ]
    joined = JoinedTables(cohort, predictions, iou=iou)
    if by_model := model_labelled(truth):
        notes.append(f"The truth is model-labelled for: {', '.join(sorted(by_model))}.")
    return JoinedInputs(cohort.images, list(map(joined.cases, findings)), by_model, notes)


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
