"""The `cohorts`, `split` and `phantoms` sections."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from cxrgate.config.section import Finding, Name, Section, Share
from cxrgate.errors import suggest

READER_OPTIONS = {
    "table": {
        "sheet",
        "images",
        "join",
        "columns",
        "values",
        "boxes",
        "reports",
        "uncertain",
        "blank",
    },
    "folders": {"classes", "patient_pattern"},
    "coco": {"sheet", "terms"},
    "nih": {"sheet", "official_split"},
    "nih_google": {"sheet"},
    "padchest": {"sheet", "terms"},
    "chexpert": {"sheet", "terms", "uncertain", "blank"},
    "rsna": {"sheet"},
    "siim": {"sheet"},
    "vindr": {"sheet", "terms", "uncertain"},
}

type Join = Literal[
    "path", "accession_number", "study_instance_uid", "series_instance_uid", "sop_instance_uid"
]
type HedgePolicy = Literal["unknown", "positive", "negative"]


class ReportSheet(Section):
    sheet: Path
    labeller: Path
    hedged: HedgePolicy | None = None


class BoxSheet(Section):
    sheet: Path
    columns: dict[Finding, str] = Field(default_factory=dict)
    findings: dict[str, Finding | None] = Field(default_factory=dict)


class CohortConfig(Section):
    reader: str
    source: Path
    role: Literal["internal", "external", "extra"]
    extra_findings: list[Finding] = Field(default_factory=list)
    hospital: Name | None = None
    private: bool = True
    show_films: bool = False
    only: dict[Finding, list[str]] | None = None
    split_sheet: Path | None = None
    max_rejected_share: Share | None = None

    sheet: Path | None = None
    terms: dict[str, Finding | None] = Field(default_factory=dict)
    uncertain: HedgePolicy | None = None
    blank: Literal["unknown", "negative"] | None = None
    official_split: bool = False

    images: Path = Path()
    join: Join = "path"
    columns: dict[Finding, str] = Field(default_factory=dict)
    values: dict[str, Literal[0, 1] | None] = Field(default_factory=dict)
    boxes: BoxSheet | None = None
    reports: ReportSheet | None = None

    classes: dict[str, list[Finding]] = Field(default_factory=dict)
    patient_pattern: re.Pattern[str] | None = None

    @property
    def mapped_names(self) -> set[str]:
        """All that the options map the source's own words to."""
        meanings = [*self.terms.values(), *(self.boxes.findings.values() if self.boxes else ())]
        return {*self.columns, *filter(None, meanings)}.union(*self.classes.values())

    @property
    def report_key(self) -> str:
        """The column by which a report names its film, or its films."""
        return "image_id" if self.join == "path" else self.join

    @model_validator(mode="after")
    def _refuse_options_that_do_nothing(self) -> Self:
        if self.reader not in READER_OPTIONS:
            known = suggest(self.reader, READER_OPTIONS)
            raise ValueError(f'"{self.reader}" is not a reader. {known}')
        for reader, options in READER_OPTIONS.items():
            if stray := (options - READER_OPTIONS[self.reader]) & self.model_fields_set:
                raise ValueError(f'"{min(stray)}" belongs to the {reader} reader. Remove it.')
        if self.reports and self.blank == "negative":
            raise ValueError(
                '"reports" fills the blank labels, so none is negative. Remove "blank".'
            )
        if self.split_sheet and self.role != "internal":
            raise ValueError(f'an {self.role} cohort is never split. Remove "split_sheet".')
        if self.extra_findings and self.role != "extra":
            raise ValueError('only a cohort with "role: extra" has "extra_findings". Remove them.')
        if self.split_sheet and self.official_split:
            raise ValueError('"split_sheet" and "official_split" both give a split. Remove one.')
        return self


class SplitConfig(Section):
    validation: float = Field(default=0.15, gt=0)
    test: float = Field(default=0.25, gt=0)
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _leave_films_to_train_on(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave no films to train on. Lower them.")
        return self


class PhantomConfig(Section):
    patients: PositiveInt
    scanner: Literal["computed", "digital"]
    marker_correlation: Share
