"""`cxrgate.check` and `cxrgate.evaluate`: the core, for any model's score tables.

A study produces the same inputs from its films, and hands them to the same code.
"""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat, PositiveInt

from cxrgate.data.cohort import Omission
from cxrgate.data.findings import canonical_names
from cxrgate.data.given_tables import GivenTables
from cxrgate.data.identity import same_scores
from cxrgate.data.inputs import Columns, Layout, Words, read_reads
from cxrgate.data.mix_ups import refuse_mix_ups, refuse_other_scales
from cxrgate.data.predictions import ModelCard
from cxrgate.data.receipts import writing_outputs
from cxrgate.data.settings import Finding, Name, parse_as
from cxrgate.data.sheets import Table, table_source
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError, refuse_unknown
from cxrgate.gates.gate import History, Rival
from cxrgate.gates.policy import PolicySource, read_policy
from cxrgate.gates.tries import TRIES_FILE, Tries, id_of_try
from cxrgate.gates.verdict import Look, Verdict
from cxrgate.metrics.readers import compare_readers
from cxrgate.metrics.results import Results
from cxrgate.metrics.thresholds import (
    Prevalence,
    ThresholdRule,
    as_thresholds,
    cited,
    freeze_thresholds,
    per_thousand_table,
    validation_minus_test,
)
from cxrgate.report.dossier.page import Dossier, write_dossier
from cxrgate.sampling.sample import DrawnSample
from cxrgate.sampling.worklist import keep_labels, labels_kept_in, worklist, write_worklist

log = logging.getLogger(__name__)

CANDIDATE, CHAMPION, VALIDATION = "candidate", "champion", "validation"
VERDICT, DOSSIER, WORKLISTS = "verdict.json", "dossier.html", "worklists"

type Drawn = DrawnSample | Table
type ByRole = Table | Mapping[str, Table]


def check(
    policy: PolicySource,
    truth: Table | Mapping[str, Table],
    scores: ByRole | Mapping[str, ByRole],
    *,
    images: Table | Mapping[str, Table] | None = None,
    boxes: Table | Mapping[str, Table] | None = None,
    detections: ByRole | Mapping[str, ByRole] | None = None,
    sample: Drawn | Mapping[str, Drawn] | None = None,
    internal_truth: Table | None = None,
    internal_scores: Table | None = None,
    internal_images: Table | None = None,
    validation_truth: Table | None = None,
    validation_scores: Table | None = None,
    thresholds: Mapping[str, float] | None = None,
    columns: Columns | None = None,
    label_words: Words | None = None,
    awaiting_labels: bool = False,
    cohort: str = "external",
    candidates: int = 1,
    look: int = 1,
    name: str = CANDIDATE,
    prevalence: Prevalence | None = None,
    out: str | PathLike[str] | None = None,
) -> Verdict:
    """Apply a policy's gates to a model's scores on one external cohort, or on several.

    Each table is a DataFrame or a file's path, laid out as for `evaluate`.

    Args:
        policy: The limits, alone or under `gates`: a mapping, or the path of a YAML file, which
            may be a whole params.yaml.
        truth: The external cohort's labels. For several cohorts, map each one's name to its table,
            and do the same for `scores`, `images`, `boxes` and `detections`.
        scores: The candidate's scores on it. To compare it with a champion, give a mapping with the
            keys "candidate" and "champion".
        images: Patient ids, and columns for subgroups. Both may stand in `truth`
            instead. With no ids, the evidence is insufficient.
        boxes: The lesions' boxes.
        detections: The candidate's boxes.
        sample: What `draw_sample` gave, or its table of films, if `truth` has the films of it that
            were read. A column `weight` in `truth` or `images` does as well.
        internal_truth: The labels of a test set from the hospital that the model learned from.
        internal_scores: The candidate's scores on that set.
        internal_images: That set's patient ids.
        validation_truth: Labels of other films, on which thresholds are fixed.
        validation_scores: The candidate's scores on those films.
        thresholds: The maker's own threshold for each finding, in place of validation films.
        columns: For any of our column names, the heading or headings that it has in your tables.
        label_words: What other words for labels mean: 1, 0, or None for unknown.
        awaiting_labels: Say that the scored films which `truth` lacks are still to be labelled.
        cohort: The external cohort's name in the verdict, if there is one.
        candidates: How many models you are trying on these films at this look.
        look: Which time this is that you judge on these films, or on part of them. With
            `candidates`, it tightens the bounds. Earlier tries in `out` are counted unasked.
        name: What the dossier calls the model.
        prevalence: The share of your films that have each finding, or any. It governs predictive
            values and calibration, and the dossier gives the cases found, cases missed and false
            alarms per 1,000 films.
        out: A folder for verdict.json, dossier.html and, unless the model passes, the worklists.

    Returns:
        A verdict. Its `verdict` is "pass", "fail" or "insufficient evidence", and `to_frame()`
        gives a row for each check and each gate that was not applied. `caveats` says what else was
        left out. A refusal raises nothing.

    Raises:
        InputError: The policy or a table is faulty, labels are given as scores, the same scores are
            given in two roles, or one threshold would serve scores on two scales.

    Examples:
        >>> truth = pd.DataFrame({"image_id": range(200), "mass": [0, 1] * 100})
        >>> truth["patient_id"] = truth["image_id"]
        >>> policy = {"findings": ["mass"], "auc_floor": 0.75}
        >>> verdict = cxrgate.check(policy, truth, truth.assign(mass=0.5))
        >>> verdict.verdict == "fail"
        True
        >>> verdict.to_frame().set_index("gate").loc["external_auc", "reason"]
        'AUC 0.500 is below 0.75'
    """
    folder = None if out is None else Path(out).expanduser()
    if folder:
        clear(folder)
    given = {"truth": truth, "scores": scores, "images": images, "boxes": boxes, "sample": sample}
    external = {
        key: _tables_of(**own)
        for key, own in _by_cohort(given | {"detections": detections}, cohort).items()
    }
    limits, layout = read_policy(policy), Layout.of(columns, label_words)
    stated = Look(
        number=parse_as(PositiveInt, look, origin="`look`"),
        candidates=parse_as(PositiveInt, candidates, origin="`candidates`"),
    )
    shares = parse_as(Prevalence | None, prevalence, origin="`prevalence`")
    declared = parse_as(dict[Finding, FiniteFloat], thresholds or {}, origin="`thresholds`")
    for argument, named in (("thresholds", declared), ("prevalence", shares)):
        if isinstance(named, Mapping):
            refuse_unknown(f"`{argument}`", named, "is no finding of the policy", limits.findings)
    others = _other_set(INTERNAL, internal_truth, internal_scores, internal_images)
    others |= _other_set(VALIDATION, validation_truth, validation_scores)
    for role in others.keys() & external.keys():
        raise InputError(f'`cohort` names the external films. Give another name than "{role}".')
    if declared and VALIDATION in others:
        raise InputError("Give `thresholds` or `validation_scores`, and not both.")

    read = {}
    for key, tables in (external | others).items():
        is_awaiting = awaiting_labels and key in external
        read[key], notes = tables.read(key, limits.findings, layout, awaiting_labels=is_awaiting)
        for note in notes:
            log.warning(note)
    layout.refuse_unused()
    validation = read.pop(VALIDATION) if VALIDATION in others else None
    test_sets = [test_set.at_prevalence(shares) for test_set in read.values()]
    refuse_mix_ups(CANDIDATE, test_sets, validation, declared)
    fixed = as_thresholds(freeze_thresholds(validation)).get(CANDIDATE) if validation else None
    card = ModelCard(name=CANDIDATE, findings=limits.findings, thresholds=fixed or declared)
    subject = {
        f"{'external' if [key] == list(external) else key}.{kind}": digest
        for key, tables in (external | others).items()
        for kind, digest in tables.hashes().items()
    }
    subject |= cited(shares)
    tries, tried = Tries.kept_in(folder), id_of_try([read[key] for key in external], card)
    history = History(
        tries.look_for(tried, limits, stated),
        _champion_among(external, read),
        earlier_labels=labels_kept_in(folder / WORKLISTS, external) if folder else {},
    )
    verdict = limits.judge(test_sets, card, history, subject=subject)
    if folder:
        tries.with_verdict(tried, verdict).save(folder / TRIES_FILE)
        origin = "Its maker's own" if declared else ThresholdRule().description
        with _writing_to(folder):
            _write(folder, name, verdict, card, test_sets, shares, origin)
    return verdict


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
    tables = GivenTables.of(truth, scores, images, boxes, detections, sample=_films_of(sample))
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
        validation, _ = frozen_on.read(VALIDATION, evaluated, layout)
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
        source = table_source(readers, "readers")
        reads = read_reads(source, evaluated, test.images["image_id"], layout)
        extra["reader_comparisons"] = compare_readers(reads, test, thresholds)
    layout.refuse_unused()

    results = Results.measure([test], thresholds, false_marks=rates, by=variables)
    if shares:
        notes.append("Predictive values and calibration are at the stated prevalence.")
    if shares and is_frozen:
        extra["per_thousand"] = per_thousand_table(results.metrics, shares)
    return replace(results, notes=notes, extra_tables=extra)


def clear(folder: Path) -> None:
    """Remove an earlier verdict, so that a pass is never left lying beside a run that failed."""
    with _writing_to(folder):
        for name in (VERDICT, DOSSIER):
            (folder / name).unlink(missing_ok=True)


def _writing_to(folder: Path) -> AbstractContextManager[None]:
    return writing_outputs("check", [folder / VERDICT, folder / DOSSIER])


def _by_cohort(given: Mapping[str, Any], cohort: str) -> dict[str, dict[str, Any]]:
    if not isinstance(given["truth"], Mapping):
        return {cohort: dict(given)}
    names = [parse_as(Name, key, origin="`truth`") for key in given["truth"]]
    if not names or {INTERNAL, "validation"} & set(names):
        raise InputError('`truth` must name external cohorts, and none "internal" or "validation".')
    for argument, tables in given.items():
        if tables is not None and not isinstance(tables, Mapping):
            raise InputError(f"`truth` names cohorts, so `{argument}` must name them too.")
        refuse_unknown(f"`{argument}`", tables or (), "is no cohort of `truth`", names)
    for key in sorted(set(names) - set(given["scores"])):
        raise InputError(f'`scores` has none for "{key}". Give them, or leave that cohort out.')
    return {key: {kind: (tables or {}).get(key) for kind, tables in given.items()} for key in names}


def _tables_of(
    truth: Table,
    scores: ByRole,
    images: Table | None,
    boxes: Table | None,
    detections: ByRole | None,
    sample: Drawn | None,
) -> GivenTables:
    scored, marked = _by_role(scores), _by_role(detections)
    if CANDIDATE not in scored or (scored.keys() | marked.keys()) - {CANDIDATE, CHAMPION}:
        raise InputError(f'Name the `scores` "{CANDIDATE}" and, if there is one, "{CHAMPION}".')
    return GivenTables.of(truth, scored, images, boxes, marked, sample=_films_of(sample))


def _films_of(sample: Drawn | None) -> Table | None:
    return sample.films if isinstance(sample, DrawnSample) else sample


def _by_role(given: ByRole | None) -> Mapping[str, Table]:
    if given is None:
        return {}
    return given if isinstance(given, Mapping) else {CANDIDATE: given}


def _other_set(
    role: str, truth: Table | None, scores: Table | None, images: Table | None = None
) -> dict[str, GivenTables]:
    if truth is not None and scores is not None:
        return {role: GivenTables.of(truth, {CANDIDATE: scores}, images, role=f"{role}_")}
    if any(table is not None for table in (truth, scores, images)):
        raise InputError(f"Give both `{role}_truth` and `{role}_scores`, or neither.")
    return {}


def _champion_among(
    external: Mapping[str, GivenTables], read: Mapping[str, TestSet]
) -> list[Rival]:
    if not any(CHAMPION in tables.scores for tables in external.values()):
        return []
    for name, tables in external.items():
        if CHAMPION not in tables.scores:
            raise InputError(f"The champion has no `scores` for {name}. Give them for each cohort.")
        pairs = [(own.scores[CANDIDATE], own.scores[CHAMPION]) for own in read[name].labelled]
        # A model may well keep its predecessor's head for some findings, but not for all.
        if pairs and all(same_scores(*pair) for pair in pairs):
            raise InputError(
                f"{tables.scores[CHAMPION]} holds the candidate's own scores, and no model is "
                "worse than itself.\nGive the champion's scores, or none."
            )
    return [Rival(CHAMPION)]


def _write(
    folder: Path,
    name: str,
    verdict: Verdict,
    card: ModelCard,
    test_sets: Sequence[TestSet],
    prevalence: Prevalence | None,
    thresholds: str,
) -> None:
    dossier = Dossier(
        model=name,
        card=card,
        verdict=verdict,
        test_sets=test_sets,
        day=datetime.now(UTC).date(),
        standing="It was judged on its scores alone, and no registry was changed.",
        prevalence=prevalence,
        about=[("Thresholds", f"{thresholds}." if card.thresholds else "None was given.")],
        lineage=[("Trained on", "Unknown. Nothing shows that it has never seen these films.")],
    )
    write_dossier(dossier, folder / DOSSIER)
    for test_set in test_sets:
        if not verdict.passed and test_set.name != INTERNAL:
            rows = worklist(test_set, card.name, card.findings)
            write_worklist(rows, folder / WORKLISTS, test_set.name)
            keep_labels(test_set, card.name, rows, folder / WORKLISTS)
    verdict.save(folder / VERDICT)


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
