"""From the tables that a user gives to `check` or `evaluate` to a `TestSet`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pandas as pd

from cxrgate.data.cohort import Cohort, Omission
from cxrgate.data.files import hash_files
from cxrgate.data.findings import can_supply, check_finding_count, with_parts
from cxrgate.data.inputs import (
    USUAL_FINDINGS,
    USUAL_HEADINGS,
    Layout,
    film_ids,
    findings_in,
    read_cohort_tables,
    read_predictions,
    read_reads,
    refuse_repeated_films,
)
from cxrgate.data.sheets import Sheet, Table, TableSource, hash_table, read_sheet, table_source
from cxrgate.data.structured_reports import identifier_for, read_reports, report_files
from cxrgate.data.tables import are_fractions, is_among
from cxrgate.data.test_set import IOU, TestSet
from cxrgate.data.weights import DESIGN, STRATUM, WEIGHT, design_in, weights_of_read
from cxrgate.errors import InputError, misspelling_of

# Columns of a wide table that describe the film, and that nobody would take for a finding.
DETAILS = {"sex", "age", "view", "site", "hospital", "manufacturer", *USUAL_HEADINGS.values()}


@dataclass(frozen=True)
class GivenTables:
    """The truth about one cohort, and each model's tables for it, not yet read."""

    truth: TableSource
    scores: Mapping[str, TableSource]
    images: TableSource | None = None
    boxes: TableSource | None = None
    detections: Mapping[str, TableSource] = field(default_factory=dict)
    sample: TableSource | None = None
    """The films that were drawn to be read, with their strata and weights."""
    readers: TableSource | None = None

    @classmethod
    def of(
        cls,
        truth: Table,
        scores: Mapping[str, Table],
        images: Table | None = None,
        boxes: Table | None = None,
        detections: Mapping[str, Table] | None = None,
        sample: Table | None = None,
        readers: Table | None = None,
        *,
        role: str = "",
    ) -> Self:
        """Name each DataFrame after its argument. `role` is any prefix that those have."""

        def named(tables: Mapping[str, Table], kind: str) -> dict[str, TableSource]:
            if not isinstance(tables, Mapping):
                raise InputError(f"`{role}{kind}` must map each model's name to its table.")
            return {
                str(model): table_source(table, f"{model} {role}{kind}")
                for model, table in tables.items()
            }

        if detections is not None and len(detections) and boxes is None:
            raise InputError("`detections` needs `boxes`.")
        return cls(
            table_source(truth, f"{role}truth"),
            named(scores, "scores"),
            None if images is None else table_source(images, f"{role}images"),
            None if boxes is None else table_source(boxes, "boxes"),
            {} if detections is None else named(detections, "detections"),
            None if sample is None else table_source(sample, "sample"),
            None if readers is None else table_source(readers, "readers"),
        )

    def hashes(self, models: Collection[str]) -> dict[str, str]:
        """Hash the cohort's tables, and those of these models."""
        tables = (
            {"truth": self.truth, "images": self.images, "boxes": self.boxes, "sample": self.sample}
            | {"readers": self.readers}
            | {f"scores.{model}": self.scores.get(model) for model in models}
            | {f"detections.{model}": self.detections.get(model) for model in models}
        )
        return {name: _hash(table) for name, table in tables.items() if table}

    def read(
        self,
        name: str,
        findings: Sequence[str],
        layout: Layout,
        *,
        iou: float = IOU,
        awaiting_labels: bool = False,
    ) -> tuple[TestSet, list[str]]:
        """Join the tables on those of these findings that the truth labels, or else on all.

        Also give sentences on what a reader of the results should know about the tables.
        """
        truth = layout.open(self.truth, "image_id")
        tables, detections = dict(self.scores), dict(self.detections)
        for model, folder in self.scores.items():
            if isinstance(folder, Path) and folder.is_dir():
                identifier = identifier_for(layout.columns.get("image_id", ()))
                reports = read_reports(folder, layout, identifier)
                tables[model] = reports.scores
                if self.boxes and reports.detections:
                    detections.setdefault(model, reports.detections)
        scores = {model: layout.open(table, "image_id") for model, table in tables.items()}
        images = layout.open(self.images, "image_id") if self.images else None
        findings = findings or _every_finding(truth, list(scores.values()))
        offered = findings_in(truth, findings)
        cohort = read_cohort_tables(
            truth, findings, layout, images=images, boxes=self.boxes, scores=scores.values()
        )
        facts = cohort.facts.model_copy(update={"is_awaiting_labels": awaiting_labels})
        cohort = replace(cohort, facts=facts)
        if self.sample:
            cohort = _with_design(cohort, truth, self.sample)
        findings = [finding for finding in findings if can_supply(finding, offered)]
        if self.readers and findings:
            reads = read_reads(self.readers, findings, cohort.images["image_id"], layout)
            cohort = replace(cohort, reads=reads)
        predictions = {
            model: read_predictions(sheet, detections.get(model), cohort, findings, layout)
            for model, sheet in scores.items()
            if findings
        }
        held = {
            sheet.path: set(findings_in(sheet, findings)) for sheet in (truth, *scores.values())
        }
        held |= {self.boxes: set(cohort.boxes["finding"].unique())} if self.boxes else {}
        notes = [
            f"Not evaluated from {table.name}: {', '.join(unused)}."
            for table, names in held.items()
            if (unused := sorted(names - with_parts(findings) - DETAILS))
        ]
        if not cohort.boxes.empty and are_fractions(cohort.boxes).all():
            notes.append(
                "The boxes are fractions of the film, and any marks are taken to be so too."
            )
        return TestSet.join(cohort, predictions, findings, name=name, iou=iou), notes


def _with_design(cohort: Cohort, truth: Sheet, sample: TableSource) -> Cohort:
    """Give each film of the truth table its place in the sample, which may have unread films."""
    sheet = read_sheet(sample, required=["image_id", STRATUM, WEIGHT])
    refuse_repeated_films(sheet)
    drawn = pd.DataFrame({"image_id": film_ids(sheet), **design_in(sheet)})
    truth.refuse(
        ~is_among(film_ids(truth), drawn["image_id"]),
        "image_id",
        "was not drawn, and so has no weight",
        "Keep only the sample's films. Labels of other films may serve as `reports` in a draw.",
    )
    is_read = is_among(drawn["image_id"], cohort.images["image_id"]).to_numpy()
    weights = weights_of_read(drawn, is_read, f"a row in {truth.path}")
    images = cohort.images.drop(columns=list(DESIGN), errors="ignore")
    images = images.merge(drawn[is_read].assign(**{WEIGHT: weights.astype(str)}), how="left")
    facts = cohort.facts.leaving_out(Omission.UNREAD, int((~is_read).sum()))
    return replace(cohort, images=images, facts=facts)


def _hash(table: TableSource) -> str:
    if isinstance(table, Path) and table.is_dir():
        return hash_files(report_files(table))
    return hash_table(table)


def _every_finding(truth: Sheet, scores: Sequence[Sheet]) -> list[str]:
    labelled = set(findings_in(truth))
    scored = {name for sheet in scores for name in findings_in(sheet)}
    for theirs, ours in USUAL_FINDINGS.items():
        if ours in labelled | scored and not {ours, theirs} <= labelled:
            labelled, scored = (
                {ours if name == theirs else name for name in own} for own in (labelled, scored)
            )
    if "finding" not in truth.cells:
        # A finding that the truth all but spells is asked for, so that it is refused by name.
        labelled |= {meant for name in labelled if (meant := misspelling_of(name, scored))}
        # A wide table's other columns, such as sex, are told from findings by having no scores.
        labelled = {name for name in labelled if can_supply(name, scored)}
    if not labelled:
        raise InputError(
            f"{truth.path} labels no finding that has scores.\nGive it the columns image_id, "
            "finding and label, or a column for each finding, named as in the score files."
        )
    check_finding_count(len(labelled), truth.path)
    return sorted(labelled)
