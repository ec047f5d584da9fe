"""`cxrgate.evaluate`: from users' tables to every figure."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from cxrgate.data.findings import canonical_names
from cxrgate.data.settings import Name, parse_as
from cxrgate.data.sheets import Table, table_source
from cxrgate.errors import InputError, suggest
from cxrgate.metrics.curves import curve_tables
from cxrgate.metrics.figures import AnalysisPlan, Thresholds
from cxrgate.metrics.fixed_box import with_fixed_box
from cxrgate.metrics.input_tables import InputTables, JoinedInputs, join_inputs
from cxrgate.metrics.inputs import Words, checked_words, read_reads
from cxrgate.metrics.readers import compare_readers
from cxrgate.metrics.results import Evidence, HeldOut, gather_evidence
from cxrgate.metrics.subgroups import subgroups_of
from cxrgate.metrics.thresholds import (
    Prevalence,
    as_thresholds,
    freeze_thresholds,
    per_thousand_table,
    refuse_two_scales,
    validation_minus_test,
)


@dataclass(frozen=True)
class Evaluation(Evidence):
    curves: Mapping[str, pd.DataFrame]
    notes: Sequence[str] = ()
    extra_tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)


def evaluate_cohorts(cohorts: Sequence[HeldOut], plan: AnalysisPlan) -> Evaluation:
    evidence = gather_evidence(cohorts, plan)
    return Evaluation(
        evidence.metrics, evidence.comparisons, evidence.subgroups, curve_tables(cohorts)
    )


def evaluate(
    truth: Table,
    scores: Mapping[str, Table],
    *,
    images: Table | None = None,
    boxes: Table | None = None,
    detections: Mapping[str, Table] | None = None,
    findings: Iterable[str] | None = None,
    by: Iterable[str] | None = None,
    validation_truth: Table | None = None,
    validation_scores: Mapping[str, Table] | None = None,
    target_sensitivity: float | None = None,
    confidence: float | None = None,
    prevalence: Prevalence | None = None,
    readers: Table | None = None,
    label_words: Words | None = None,
    iou: float = 0.5,
    false_marks: Iterable[float] = (),
    cohort: str = "test",
) -> Evaluation:
    """Measure and compare models from their scores. A table is a DataFrame or a file's path.

    Args:
        truth: Labels of 1, 0 or empty: with the columns image_id, finding and label, or with
            image_id and a column for each finding.
        scores: Each model's scores under its name, long or wide as `truth` may be.
        images: The image_id and patient_id of each film, and any columns to form subgroups by.
            Patient ids may stand in `truth` or `scores` instead. With none, films are counted.
        boxes: The lesions: image_id, finding, x_min, y_min, x_max and y_max.
        detections: Models' own boxes under their names, with a score beside those columns.
        findings: The findings to evaluate, merged or plain. By default, all that `truth` labels.
        by: The columns of `images` to form subgroups by, in place of the usual ones.
        validation_truth: Labels of other films, on which thresholds are fixed.
        validation_scores: Models' scores on those films.
        target_sensitivity: Fix each threshold at this sensitivity, and not at Youden's point.
        confidence: The chance that `target_sensitivity` is truly reached on films like those.
            Without it, the validation films reach it, and new ones do so less than half the time.
        prevalence: The share of your films that have each finding, or any. `extra_tables` then has
            `per_thousand`: the cases found, cases missed and false alarms in 1,000 films.
        readers: Radiologists' calls on the same films, with a column `reader`.
        label_words: What other words for labels mean: 1, 0, or None for unknown.
        iou: A mark hits a lesion above this overlap.
        false_marks: Further rates per film at which to give lesion sensitivity, besides 1.
        cohort: The cohort's name in the results.

    Returns:
        An object with the DataFrames `metrics`, `comparisons` and `subgroups`, the mappings of
        DataFrames `curves` and `extra_tables`, and `notes` on what was and was not evaluated.
        docs/statistics.md describes each table.

    Raises:
        InputError: A table is faulty, a labelled film has no score, or the arguments disagree.

    Examples:
        >>> truth = pd.DataFrame({"image_id": list("abcde"), "mass": [1, 1, 0, 0, None]})
        >>> scores = truth.assign(mass=[0.9, 0.4, 0.5, 0.1, 0.7])
        >>> metrics = cxrgate.evaluate(truth, {"ours": scores}).metrics
        >>> metrics.query("metric == 'auc'")[["model", "finding", "estimate", "n_pos", "n_neg"]]
          model finding  estimate  n_pos  n_neg
        0  ours    mass      0.75      2      2
    """
    tables = InputTables.of(truth, scores, images, boxes, detections)
    variables, words = canonical_names(by), checked_words(label_words)
    rates = tuple(sorted({1, *false_marks}))
    is_frozen = validation_truth is not None
    _refuse(
        {
            "`scores` names no model.": not tables.scores,
            "`by` needs `images`.": bool(variables) and images is None,
            "Give both `validation_truth` and `validation_scores`, or neither.": (
                is_frozen != (validation_scores is not None and len(validation_scores) > 0)
            ),
            "`target_sensitivity` needs validation files, and a value above 0 and up to 1.": (
                target_sensitivity is not None and not (is_frozen and 0 < target_sensitivity <= 1)
            ),
            "`confidence` needs `target_sensitivity`, and a value above 0 and below 1.": (
                confidence is not None and not (target_sensitivity and 0 < confidence < 1)
            ),
            "`prevalence` needs validation files, to fix thresholds on.": (
                prevalence is not None and not is_frozen
            ),
            "`iou` must be at least 0 and below 1.": not 0 <= iou < 1,
            "`false_marks` must be above 0.": not all(0 < rate < math.inf for rate in rates),
        }
    )
    parse_as(Name, cohort, origin="`cohort`")
    shares = parse_as(Prevalence | None, prevalence, origin="`prevalence`")
    refuse_unscored("detections", tables.detections, tables.scores)
    frozen_on = None
    if validation_truth is not None and validation_scores is not None:
        frozen_on = InputTables.of(validation_truth, validation_scores, role="validation_")
        refuse_unscored("validation_scores", frozen_on.scores, tables.scores)

    test = join_inputs(tables, canonical_names(findings), words, iou=iou)
    evaluated = [cases.finding for cases in test.findings]
    for finding in shares.keys() - evaluated if isinstance(shares, Mapping) else ():
        raise InputError(
            f'`prevalence`: "{finding}" is not evaluated. {suggest(finding, evaluated)}'
        )
    notes, extra = [_variance_note(test), *test.notes], {}
    if test.unlisted_in_truth:
        notes.append(
            f"{test.unlisted_in_truth:,} films of the images table are not in the truth table."
        )
    thresholds: Thresholds = {}
    if frozen_on:
        validation = join_inputs(frozen_on, evaluated, words)
        refuse_two_scales(validation.findings, test.findings)
        frozen = freeze_thresholds(validation.findings, target_sensitivity, confidence)
        extra["frozen_thresholds"] = frozen
        notes += [
            f"{row.model} has no threshold for {row.finding}: {row.reason}."
            for row in frozen.dropna(subset="reason").itertuples()
        ]
        extra["validation_minus_test"] = validation_minus_test(validation.findings, test.findings)
        thresholds = as_thresholds(extra["frozen_thresholds"])
        if shared := validation.images["image_id"].isin(test.images["image_id"]).sum():
            notes.append(
                f"Warning: {shared:,} ids are in both the validation and the test set. If they are "
                "the same films, the figures at the thresholds are optimistic."
            )
        notes += _on_validation_patients(validation, test, is_promised=confidence is not None)
    plan = AnalysisPlan(thresholds, rates)
    if readers is not None:
        reads = read_reads(
            table_source(readers, "readers"), evaluated, test.images["image_id"], words
        )
        extra["reader_comparisons"] = compare_readers(reads, test.images, test.findings, plan)
    beside_baseline = [with_fixed_box(cases, test.images, iou) for cases in test.findings]
    held_out = HeldOut(cohort, beside_baseline, subgroups_of(test.images, variables))
    evaluation = evaluate_cohorts([held_out], plan)
    if shares:
        extra["per_thousand"] = per_thousand_table(evaluation.metrics, shares)
    return replace(evaluation, notes=notes, extra_tables=extra)


def refuse_unscored(argument: str, models: Iterable[str], scored: Iterable[str]) -> None:
    for model in sorted(set(models) - set(scored)):
        raise InputError(f'`{argument}`: "{model}" has no `scores`. {suggest(model, scored)}')


def _refuse(problems: Mapping[str, bool]) -> None:
    for message, applies in problems.items():
        if applies:
            raise InputError(message)


def _on_validation_patients(
    validation: JoinedInputs, test: JoinedInputs, *, is_promised: bool
) -> Iterator[str]:
    if is_promised and not validation.names_patients:
        yield (
            "Warning: the validation tables have no patient_id, so each film counts as a patient. "
            "If anyone has several, the sensitivity is less sure than `confidence` says."
        )
    shared = set(validation.images["patient_id"]) & set(test.images["patient_id"])
    if shared and validation.names_patients and test.names_patients:
        yield f"Warning: {len(shared):,} patient ids are in both the validation and the test set."


def _variance_note(test: JoinedInputs) -> str:
    films, patients = len(test.images), test.images["patient_id"].nunique()
    if patients < films:
        return f"{films:,} films of {patients:,} patients. Variances are clustered by patient."
    return f"{films:,} films, each counted as its own patient."
