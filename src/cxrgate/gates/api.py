"""`cxrgate.check`: gate a model on its scores alone."""

from collections.abc import Mapping
from dataclasses import replace

from pydantic import PositiveInt

from cxrgate.config.section import parse_as
from cxrgate.errors import InputError
from cxrgate.evaluation import inputs
from cxrgate.evaluation.input_tables import InputTables
from cxrgate.gates.evidence import CANDIDATE
from cxrgate.gates.judge import judge
from cxrgate.gates.looks import Look
from cxrgate.gates.policy_files import PolicySource, read_policy
from cxrgate.gates.score_files import CHAMPION, evidence_from
from cxrgate.gates.verdict import Verdict
from cxrgate.io.sheets import Table


def check(
    policy: PolicySource,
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
    candidates: int = 1,
    look: int = 1,
) -> Verdict:
    """Apply a policy's gates to a model's scores on an external cohort.

    Each table is a DataFrame or a file's path, laid out as for `evaluate`.

    Args:
        policy: The limits, alone or under `gates`: a mapping, or the path of a YAML file, which
            may be a whole params.yaml.
        truth: The external cohort's labels.
        scores: The candidate's scores on it. To compare it with a champion, give a mapping with the
            keys "candidate" and "champion".
        images: Patient ids, and columns for subgroups. The ids may stand in `truth` or `scores`
            instead. With none, each film counts as a patient, and the verdict says so.
        boxes: The lesions' boxes.
        detections: The candidate's boxes.
        internal_truth: The labels of a test set from the hospital that the model learned from.
        internal_scores: The candidate's scores on that set.
        internal_images: That set's patient ids.
        validation_truth: Labels of other films, on which thresholds are fixed.
        validation_scores: The candidate's scores on those films.
        label_words: What other words for labels mean: 1, 0, or None for unknown.
        cohort: The external cohort's name in the verdict.
        candidates: How many models you are trying on these films at this look.
        look: Which time this is that you judge on these films, or on part of them. With
            `candidates`, it tightens the bounds of a policy that sets `correct_for_looks`.

    Returns:
        A verdict. Its `verdict` is "pass", "fail" or "insufficient evidence", and `to_frame()`
        gives a row for each check and each gate that was not applied. `caveats` says what else was
        left out. A refusal raises nothing.

    Raises:
        InputError: The policy or a table is faulty, labels are given as scores, the same scores are
            given in two roles, or one threshold would serve scores on two scales.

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
    limits = read_policy(policy)
    tries = Look(
        number=parse_as(PositiveInt, look, origin="`look`"),
        candidates=parse_as(PositiveInt, candidates, origin="`candidates`"),
    )
    internal = _other_set("internal", internal_truth, internal_scores, internal_images)
    validation = _other_set("validation", validation_truth, validation_scores)

    words = inputs.checked_words(label_words)
    evidence = evidence_from(cohort, external, internal, validation, limits.findings, words)
    roles = {"external": external, "internal": internal, "validation": validation}
    subject = {
        f"{role}.{name}": digest
        for role, tables in roles.items()
        for name, digest in (tables.hashes() if tables else {}).items()
    }
    return judge(replace(evidence, look=tries), limits, subject=subject)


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
