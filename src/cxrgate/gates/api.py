"""`cxrgate.check`: gate a model on its scores alone."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from cxrgate.errors import InputError
from cxrgate.evaluation import inputs
from cxrgate.evaluation.cut_points import as_thresholds, freeze_thresholds
from cxrgate.evaluation.input_tables import InputTables, hash_table, join_inputs
from cxrgate.findings import can_supply
from cxrgate.gates.evidence import CANDIDATE, Baseline, CohortEvidence, ModelEvidence
from cxrgate.gates.judge import judge
from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import Verdict
from cxrgate.io.sheets import Table

log = logging.getLogger(__name__)

CHAMPION = "champion"


def check(
    policy: Mapping[str, Any] | str | PathLike[str],
    truth: Table,
    scores: Table | Mapping[str, Table],
    *,
    images: Table | None = None,
    boxes: Table | None = None,
    detections: Table | Mapping[str, Table] | None = None,
    internal_truth: Table | None = None,
    internal_scores: Table | None = None,
    internal_images: Table | None = None,
    validation_truth: Table | None = None,
    validation_scores: Table | None = None,
    label_words: inputs.Words | None = None,
    cohort: str = "external",
) -> Verdict:
    """Apply a policy's gates to a model's scores on an external cohort.

    Each table is a DataFrame or a file's path, laid out as for `evaluate`.

    Args:
        policy: The limits, as under `gates` in params.yaml: a mapping, or a YAML file's path.
        truth: The external cohort's labels.
        scores: The candidate's scores on it. To compare it with a champion, give a mapping with the
            keys "candidate" and "champion".
        images: Patient ids, and columns for subgroups. Without it, each film counts as a patient.
        boxes: The lesions' boxes.
        detections: The candidate's boxes.
        internal_truth: The labels of a test set from the hospital that the model learned from.
        internal_scores: The candidate's scores on that set.
        internal_images: That set's patient ids.
        validation_truth: Labels of other films, on which thresholds are fixed.
        validation_scores: The candidate's scores on those films.
        label_words: What other words for labels mean: 1, 0, or None for unknown.
        cohort: The external cohort's name in the verdict.

    Returns:
        A verdict. Its `verdict` is "pass", "fail" or "insufficient evidence", and `to_frame()`
        gives a row for each check and each gate that was not applied. A refusal raises nothing.

    Raises:
        InputError: The policy or a table is faulty, or the same scores are given in two roles.

    Examples:
        >>> truth = pd.DataFrame({"image_id": range(200), "mass": [0, 1] * 100})
        >>> policy = {"findings": ["mass"], "auc_floor": 0.75}
        >>> verdict = cxrgate.check(policy, truth, truth.assign(mass=0.5))
        >>> verdict.verdict == "fail"
        True
        >>> verdict.to_frame().set_index("gate").loc["external_auc", "reason"]
        'AUC 0.500 is below 0.75'
    """
    scored, marked = _by_role(scores), _by_role(detections)
    if CANDIDATE not in scored or (scored.keys() | marked.keys()) - {CANDIDATE, CHAMPION}:
        raise InputError(f'Name the `scores` "{CANDIDATE}" and, if there is one, "{CHAMPION}".')
    external = InputTables.of(truth, scored, images, boxes, marked)
    if isinstance(policy, Mapping):
        limits = Policy.parse(dict(policy), origin="The policy")
    else:
        limits = Policy.load(Path(policy).expanduser())
    internal = _other_set("internal", internal_truth, internal_scores, internal_images)
    validation = _other_set("validation", validation_truth, validation_scores)

    words = inputs.checked_words(label_words)
    evidence = _evidence(cohort, external, internal, validation, limits.findings, words)
    roles = {"external": external, "internal": internal, "validation": validation}
    subject = {
        f"{role}.{name}": digest
        for role, tables in roles.items()
        for name, digest in (tables.hashes() if tables else {}).items()
    }
    for note in evidence.external[cohort].notes:
        log.warning(note)
    for argument, tables in {"images": external, "internal_images": internal}.items():
        if tables and not tables.images:
            log.warning(f"Without `{argument}`, each film was counted as its own patient.")
    return judge(evidence, limits, subject=subject)


def _by_role(given: Table | Mapping[str, Table] | None) -> Mapping[str, Table]:
    if given is None:
        return {}
    return given if isinstance(given, Mapping) else {CANDIDATE: given}


def _other_set(
    role: str, truth: Table | None, scores: Table | None, images: Table | None = None
) -> InputTables | None:
    if truth is not None and scores is not None:
        return InputTables.of(truth, {CANDIDATE: scores}, images, role=f"{role}_")
    if any(table is not None for table in (truth, scores, images)):
        raise InputError(f"Give both `{role}_truth` and `{role}_scores`, or neither.")
    return None


def _evidence(
    name: str,
    external: InputTables,
    internal: InputTables | None,
    validation: InputTables | None,
    findings: Sequence[str],
    words: inputs.Words,
) -> ModelEvidence:
    tested = _cohort_evidence(external, findings, words)
    for other in filter(None, (internal, validation)):
        if hash_table(table := other.scores[CANDIDATE]) == hash_table(external.scores[CANDIDATE]):
            raise InputError(
                f"{table} holds the external cohort's own scores.\n"
                "Internal and validation scores must be of other films."
            )
    baselines = []
    if CHAMPION in external.scores:
        scores = {finding: cases.scores[CHAMPION] for finding, cases in tested.cases.items()}
        baselines.append(Baseline("the champion", is_champion=True, scores={name: scores}))
    thresholds = {}
    if validation:
        cases = _cohort_evidence(validation, findings, words).cases
        thresholds = dict(as_thresholds(freeze_thresholds(list(cases.values()))).get(CANDIDATE, {}))
    at_home = _cohort_evidence(internal, findings, words) if internal else None
    return ModelEvidence({name: tested}, at_home, thresholds, baselines=baselines)


def _cohort_evidence(
    tables: InputTables, required: Sequence[str], words: inputs.Words
) -> CohortEvidence:
    """Leave out what the truth doesn't label: that is thin evidence, not a faulty file."""
    if tables.images:
        # Films that passed for patients would make every bound too narrow.
        inputs.open_sheet(tables.images, "patient_id")
    offered = inputs.offered_findings(inputs.open_sheet(tables.truth))
    labelled = [finding for finding in required if can_supply(finding, offered)]
    if not labelled:
        note = f"{tables.truth.name} labels none of the policy's findings: {', '.join(offered)}."
        return CohortEvidence(pd.DataFrame(), {}, notes=[note])
    joined = join_inputs(tables, labelled, words)
    known = [cases for cases in joined.findings if len(cases.labelled.rows)]
    by_finding = {cases.finding: cases for cases in known}
    return CohortEvidence(joined.images, by_finding, joined.model_labelled, joined.notes)
