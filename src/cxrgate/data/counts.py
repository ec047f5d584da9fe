"""How films came through ingest, validation and the split. No record names a patient."""

from collections.abc import Sequence
from typing import Literal, Self

import pandas as pd
from pydantic import BaseModel, Field

from cxrgate.data.files import Record, hash_text
from cxrgate.data.tables import INTERNAL, Cohort

COUNTS_FILE = "counts.json"


class FindingCounts(BaseModel):
    positive: int
    negative: int
    unknown: int
    boxes: int


class CohortCounts(BaseModel):
    films: int
    patients: int
    findings: dict[str, FindingCounts]

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        images, truth, boxes = cohort.tables
        findings = {
            str(finding): FindingCounts(
                positive=(labels == 1).sum(),
                negative=(labels == 0).sum(),
                unknown=len(images) - labels.count(),
                boxes=(boxes["finding"] == finding).sum(),
            )
            for finding, labels in truth.groupby("finding")["label"]
        }
        return cls(films=len(images), patients=images["patient_id"].nunique(), findings=findings)


class IngestCounts(Record):
    format_version: Literal[1] = 1
    kept: CohortCounts
    rejected: dict[str, int]
    policies: list[str]

    @classmethod
    def of(cls, cohort: Cohort, reasons: "pd.Series[str]", policies: Sequence[str]) -> Self:
        rejected = {str(reason): count for reason, count in reasons.value_counts().items()}
        return cls(kept=CohortCounts.of(cohort), rejected=rejected, policies=list(policies))


class PassedCheck(BaseModel):
    name: str
    rows: int


class ValidationReport(Record):
    format_version: Literal[1] = 1
    passed: list[PassedCheck]


class Shared(BaseModel):
    """How many of a cohort's films are in another set too, and how many of its patients' ids."""

    films: int = 0
    patients: int = 0

    def __bool__(self) -> bool:
        return bool(self.films or self.patients)


class Exposure(BaseModel):
    """What an external cohort has in common with the rest of its study, and with itself."""

    copied_films: int
    shared_patients: int
    """These two count what is in training or validation."""
    hospitals: list[str]
    namesakes: int = 0
    splits: dict[str, Shared] = {}
    """With each internal split. The first release left this out, and never searched the test."""
    external: dict[str, Shared] = {}
    """With each other external cohort that it overlaps."""
    same_hospital: dict[str, list[str]] = {}
    """The internal and extra cohorts that come from one of its hospitals, and from which."""
    without_hospital: list[str] = []
    """The cohorts, among itself and the internal ones, in which a film names no hospital."""
    set_aside: int = 0
    """Films that are not scored, being copies of others in the cohort."""
    films_searched: bool = Field(default=True, exclude_if=bool)
    """False if it or an internal cohort has labels alone, so that no copy could be found."""


class Flow(Record):
    format_version: Literal[1] = 1
    splits: dict[str, CohortCounts]
    removed: dict[str, int]
    """Films that left each split for being a copy, or the patient, of a later split's film.

    Those that left the test split are copies of others in it.
    """
    external: dict[str, Exposure]

    @property
    def evidence_hash(self) -> str:
        """Hash as the first release did, unless a later search found something.

        So an upgrade leaves the basis of a clean study's verdicts, and its approvals, as they were.
        """
        later = {"splits", "external", "same_hospital", "without_hospital", "set_aside"}
        unchanged = {
            name: later
            for name, one in self.external.items()
            if not (one.splits.get("test") or one.external or one.same_hospital or one.set_aside)
        }
        return hash_text(self.model_dump_json(indent=2, exclude={"external": unchanged}) + "\n")

    def copies_in(self, held_out: str) -> int:
        """Count the films that left a held-out cohort for being copies of others in it."""
        return self.removed["test"] if held_out == INTERNAL else self.external[held_out].set_aside
