"""How films came through ingest, validation and the split. No record names a patient."""

from typing import Literal, Self

from pydantic import BaseModel

from cxrgate.data.cohort import Cohort, Exposure
from cxrgate.data.files import Record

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
    def of(cls, cohort: Cohort) -> Self:
        reasons = cohort.rejected["reason"].value_counts()
        rejected = {str(reason): count for reason, count in reasons.items()}
        return cls(kept=CohortCounts.of(cohort), rejected=rejected, policies=list(cohort.notes))


class PassedCheck(BaseModel):
    name: str
    rows: int


class ValidationReport(Record):
    format_version: Literal[1] = 1
    passed: list[PassedCheck]


class Flow(Record):
    format_version: Literal[1] = 1
    splits: dict[str, CohortCounts]
    removed: dict[str, int]
    """Films that left each split for being a copy, or the patient, of a later split's film.

    Those that left the test split are copies of others in it.
    """
    external: dict[str, Exposure]
