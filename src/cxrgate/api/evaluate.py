"""`cxrgate.evaluate`: the figures of any models' score tables, with no verdict."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from cxrgate.data.cohort import Omission
from cxrgate.data.findings import canonical_names
from cxrgate.data.given_tables import GivenTables
from cxrgate.data.inputs import Columns, Layout, Words
from cxrgate.data.mix_ups import refuse_other_scales
from cxrgate.data.settings import Name, parse_as
from cxrgate.data.sheets import Table
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError, refuse_unknown
from cxrgate.gates.readers import on_the_panel
from cxrgate.metrics.case_mix import case_mix_table
from cxrgate.metrics.readers import compare_readers, compare_with_their_mean
from cxrgate.metrics.results import Results
from cxrgate.metrics.thresholds import (
    Prevalence,
    ThresholdRule,
    as_thresholds,
    freeze_thresholds,
    per_thousand_table,
    validation_minus_test,
)
from cxrgate.sampling.sample import Drawn, films_of


def evaluate(
    truth: Table,
    scores: Mapping[str, Table],
    *,
    images: Table | None = None,
    boxes: Table | None = None,
    detections: Mapping[str, Table] | None = None,
    sample: Drawn | None = None,
    findings: Iterable[str] | None = None,
    by: Iterable[str] | None = None,
    validation_truth: Table | None = None,
    validation_scores: Mapping[str, Table] | None = None,
    target_sensitivity: float | None = None,
    confidence: float | None = None,
    prevalence: Prevalence | None = None,
    readers: Table | None = None,
    columns: Columns | None = None,
    label_words: Words | None = None,
    iou: float = 0.5,
    false_marks: Iterable[float] = (),
    cohort: str = "test",
) -> Results:
    """Measure and compare models from their scores. A table is a DataFrame or a file's path.

    Args:
        truth: Labels of 1, 0 or empty: with the columns image_id, finding and label, or with
            image_id and a column for each finding.
        scores: Each model's scores under its name, long or wide as `truth` may be.
        images: The image_id and patient_id of each film, and any columns to form subgroups by.
            Patient ids may stand in `truth` or `scores` instead. With none, films are counted.
        boxes: The lesions: image_id, finding, x_min, y_min, x_max and y_max.
        detections: Models' own boxes under their names, with a score beside those columns.
        sample: The sample that the films of `truth` belong to, as for `check`.
        findings: The findings to evaluate, merged or plain. By default, all that `truth` labels.
        by: The columns of `images` to form subgroups by, in place of the usual ones.
        validation_truth: Labels of other films, on which thresholds are fixed.
        validation_scores: Models' scores on those films.
        target_sensitivity: Fix each threshold at this sensitivity, and not at Youden's point.
        confidence: The chance that `target_sensitivity` is truly reached on films like those. By
            default it is 0.95.
        prevalence: The share of your films that have each finding, or any. It governs predictive
            values and calibration. With thresholds, `extra_tables` also has `per_thousand`: the
            cases found, cases missed and false alarms in 1,000 films.
        readers: Radiologists' calls on the same films, with a column `reader`.
        columns: For any of our column names, the heading or headings that it has in your tables.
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
    tables = GivenTables.of(truth, scores, images, boxes, detections, films_of(sample), readers)
    layout, variables = Layout.of(columns, label_words), canonical_names(by)
    rates, asked = tuple(sorted({1, *false_marks})), canonical_names(findings)
    is_frozen = validation_truth is not None
    _refuse(
        {
            "`scores` names no model.": not tables.scores,
            "Give both `validation_truth` and `validation_scores`, or neither.": (
                is_frozen != (validation_scores is not None and len(validation_scores) > 0)
            ),
            "`target_sensitivity` needs validation files, and a value above 0 and up to 1.": (
                target_sensitivity is not None and not (is_frozen and 0 < target_sensitivity <= 1)
            ),
            "`confidence` needs `target_sensitivity`, and a value above 0 and below 1.": (
                confidence is not None and not (target_sensitivity and 0 < confidence < 1)
            ),
            "`iou` must be at least 0 and below 1.": not 0 <= iou < 1,
            "`false_marks` must be above 0.": not all(0 < rate < math.inf for rate in rates),
        }
    )
    parse_as(Name, cohort, origin="`cohort`")
    shares = parse_as(Prevalence | None, prevalence, origin="`prevalence`")
    refuse_unknown("`detections`", tables.detections, "has no `scores`", tables.scores)

    test, notes = tables.read(cohort, asked, layout, iou=iou)
    _refuse_unlabelled(tables, test, asked)
    evaluated = list(test.cases)
    if isinstance(shares, Mapping):
        refuse_unknown("`prevalence`", shares, "is not evaluated", evaluated)
    test = test.at_prevalence(shares)
    notes, extra = [*_on_the_films(test), *notes], {}
    thresholds: dict[str, dict[str, float]] = {model: {} for model in tables.scores}
    if validation_truth is not None and validation_scores is not None:
        frozen_on = GivenTables.of(validation_truth, validation_scores, role="validation_")
        refuse_unknown("`validation_scores`", frozen_on.scores, "has no `scores`", tables.scores)
        validation, _ = frozen_on.read("validation", evaluated, layout)
        _refuse_unlabelled(frozen_on, validation, evaluated)
        for model in frozen_on.scores:
            refuse_other_scales(model, [test], validation)
        rule = ThresholdRule(sensitivity=target_sensitivity, confidence=confidence).promised()
        extra["frozen_thresholds"] = frozen = freeze_thresholds(validation, rule)
        extra["validation_minus_test"] = validation_minus_test(validation, test)
        thresholds |= as_thresholds(frozen)
        notes += [
            f"{row.model} has no threshold for {row.finding}: {row.reason}."
            for row in frozen.dropna(subset="reason").itertuples()
        ]
        notes += _on_the_validation_films(validation, test, rule)
    if readers is not None:
        extra["reader_comparisons"] = compare_readers(test, thresholds)
        extra["readers_mean"] = compare_with_their_mean(test)
        notes += map(str, on_the_panel(test))
    if not (by_case_mix := case_mix_table(test)).empty:
        extra["case_mix"] = by_case_mix
    layout.refuse_unused()

    results = Results.measure([test], thresholds, false_marks=rates, by=variables)
    if shares:
        notes.append("Predictive values and calibration are at the stated prevalence.")
    if shares and is_frozen:
        extra["per_thousand"] = per_thousand_table(results.metrics, shares)
    return replace(results, notes=notes, extra_tables=extra)


def _refuse(problems: Mapping[str, bool]) -> None:
    for message, applies in problems.items():
        if applies:
            raise InputError(message)


def _refuse_unlabelled(tables: GivenTables, test_set: TestSet, asked: Sequence[str]) -> None:
    if lacking := [finding for finding in asked if finding not in test_set.cases]:
        raise InputError(
            f"{tables.truth} has no labels for {', '.join(lacking)}.\n"
            "Add them, map a heading with `columns`, or name other findings with `findings`."
        )


def _on_the_films(test: TestSet) -> Iterator[str]:
    films, patients = len(test.images), test.images["patient_id"].nunique()
    if patients < films:
        yield f"{films:,} films of {patients:,} patients. Variances are clustered by patient."
    else:
        yield f"{films:,} films, each counted as its own patient."
    if test.has_design:
        yield (
            f"They stand for {test.stands_for:,}. Figures take their weights, and patients are "
            "counted as effective patients."
        )
    if unread := test.facts.left_out.get(Omission.UNREAD):
        yield f"{unread:,} films were drawn and not read. Their strata's others stand for them."
    if by_model := [cases.finding for cases in test.labelled if cases.is_model_labelled]:
        yield f"The truth is model-labelled for: {', '.join(sorted(by_model))}."
    if listed := test.facts.left_out.get(Omission.NOT_IN_TRUTH):
        yield f"{listed:,} films of the images table are not in the truth table."
    for model in test.predictions:
        if failed := test.failed_films(model):
            yield f"{model} has no score for {failed:,} labelled films, which count as errors."
        if scored := test.unlisted_films(model):
            yield f"{scored:,} films that {model} has scored are not in the truth table."


def _on_the_validation_films(
    validation: TestSet, test: TestSet, rule: ThresholdRule
) -> Iterator[str]:
    if films := len(set(validation.images["image_id"]) & set(test.images["image_id"])):
        yield (
            f"Warning: {films:,} ids are in both the validation and the test set. If they are "
            "the same films, the figures at the thresholds are optimistic."
        )
    if rule.confidence and not validation.facts.names_patients:
        yield (
            "Warning: the validation tables have no patient_id, so each film counts as a patient. "
            "If anyone has several, the sensitivity is less sure than `confidence` says."
        )
    shared = set(validation.images["patient_id"]) & set(test.images["patient_id"])
    if shared and validation.facts.names_patients and test.facts.names_patients:
        yield f"Warning: {len(shared):,} patient ids are in both the validation and the test set."
