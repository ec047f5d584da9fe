"""The `cohorts`, `split` and `phantoms` sections."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from cxrgate.config.section import Finding, Section, Share

READER_OPTIONS = {
    "table": {"sheet", "images", "columns", "values", "boxes"},
    "nih": set(),
    "folders": {"classes", "patient_pattern"},
}


class BoxSheet(Section):
    sheet: Path
    columns: dict[Finding, str] = Field(default_factory=dict)
    findings: dict[str, Finding | None] = Field(default_factory=dict)


class CohortConfig(Section):
    reader: Literal["table", "nih", "folders"]
    source: Path
    role: Literal["internal", "external"]
    private: bool = True
    split_sheet: Path | None = None
    max_rejected_share: Share = 0

    sheet: Path = Path("labels.csv")
    images: Path = Path()
    columns: dict[Finding, str] = Field(default_factory=dict)
    values: dict[str, Literal[0, 1] | None] = Field(default_factory=dict)
    boxes: BoxSheet | None = None

    classes: dict[str, list[Finding]] = Field(default_factory=dict)
    patient_pattern: re.Pattern[str] | None = None

    @model_validator(mode="after")
    def _refuse_options_that_do_nothing(self) -> Self:
        for reader, options in READER_OPTIONS.items():
            if reader != self.reader and (stray := options & self.model_fields_set):
                raise ValueError(f'"{min(stray)}" belongs to the {reader} reader. Remove it.')
        if self.split_sheet and self.role == "external":
            raise ValueError('an external cohort is never split. Remove "split_sheet".')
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
