"""A whole evaluation of users' files, from their paths to every table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cxrgate.evaluation.curves import curve_tables
from cxrgate.evaluation.cut_points import as_thresholds, freeze_thresholds, validation_minus_test
from cxrgate.evaluation.evidence import Evidence, HeldOut, gather_evidence
from cxrgate.evaluation.inputs import Words, read_reads
from cxrgate.evaluation.metrics import AnalysisPlan, Thresholds
from cxrgate.evaluation.readers import compare_readers
from cxrgate.evaluation.subgroups import subgroups_of
from cxrgate.evaluation.submission import InputTables, JoinedInputs, join_inputs


@dataclass(frozen=True, kw_only=True)
class Appraisal:
    cohort: str
    test: InputTables
    validation: InputTables | None
    readers: Path | None
    findings: Sequence[str]
    subgroup_variables: Sequence[str]
    words: Words
    iou: float
    false_marks_per_film: tuple[float, ...]
    target_sensitivity: float | None


@dataclass(frozen=True)
class Appraised:
    evidence: Evidence
    curves: dict[str, pd.DataFrame]
    extra_tables: dict[str, pd.DataFrame]
    notes: list[str]


def appraise(request: Appraisal) -> Appraised:
    test = join_inputs(request.test, request.findings, request.words, iou=request.iou)
    findings = [cases.finding for cases in test.findings]
    notes = [_variance_note(test), *test.notes]
    tables = {}

    thresholds: Thresholds = {}
    if request.validation:
        validation = join_inputs(request.validation, findings, request.words)
        cut_points = freeze_thresholds(validation.findings, request.target_sensitivity)
        thresholds = as_thresholds(cut_points)
        tables["frozen_thresholds"] = cut_points
        tables["validation_minus_test"] = validation_minus_test(validation.findings, test.findings)
        if shared := validation.images["image_id"].isin(test.images["image_id"]).sum():
            notes.append(
                f"Warning: {shared:,} ids are in both the validation and the test set. If they are "
                "the same films, the figures at the thresholds are optimistic."
            )
    plan = AnalysisPlan(thresholds, request.false_marks_per_film)

    if request.readers:
        reads = read_reads(request.readers, findings, test.images["image_id"], request.words)
        tables["reader_comparisons"] = compare_readers(reads, test.images, test.findings, plan)
    subgroups = subgroups_of(test.images, request.subgroup_variables)
    cohorts = [HeldOut(request.cohort, test.findings, subgroups)]
    return Appraised(gather_evidence(cohorts, plan), curve_tables(cohorts), tables, notes)


def _variance_note(test: JoinedInputs) -> str:
    films, patients = len(test.images), test.images["patient_id"].nunique()
    if patients < films:
        return f"{films:,} films of {patients:,} patients. Variances are clustered by patient."
    return f"{films:,} films, each counted as its own patient."
