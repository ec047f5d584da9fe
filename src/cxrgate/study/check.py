"""`cxrgate.check`: gate a model on its scores alone."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat, PositiveInt

from cxrgate.data.settings import Finding, Name, parse_as
from cxrgate.data.sheets import Table
from cxrgate.data.tables import INTERNAL
from cxrgate.errors import InputError, suggest
from cxrgate.gates.checks import Outcome
from cxrgate.gates.evidence import CANDIDATE, ModelEvidence
from cxrgate.gates.judge import judge
from cxrgate.gates.looks import Look
from cxrgate.gates.policy_files import PolicySource, read_policy
from cxrgate.gates.score_files import CHAMPION, evidence_from
from cxrgate.gates.verdict import Verdict
from cxrgate.metrics import inputs
from cxrgate.metrics.input_tables import InputTables, Reading
from cxrgate.metrics.thresholds import Prevalence, ThresholdRule
from cxrgate.metrics.worklist import worklist, write_worklist
from cxrgate.report.dossier.page import Dossier, write_dossier

type ByRole = Table | Mapping[str, Table]

VERDICT, DOSSIER, WORKLISTS = "verdict.json", "dossier.html", "worklists"


def check(
    policy: PolicySource,
    truth: Table | Mapping[str, Table],
    scores: ByRole | Mapping[str, ByRole],
    *,
    images: Table | Mapping[str, Table] | None = None,
    boxes: Table | Mapping[str, Table] | None = None,
    detections: ByRole | Mapping[str, ByRole] | None = None,
    internal_truth: Table | None = None,
    internal_scores: Table | None = None,
    internal_images: Table | None = None,
    validation_truth: Table | None = None,
    validation_scores: Table | None = None,
    thresholds: Mapping[str, float] | None = None,
    columns: Mapping[str, str | Iterable[str]] | None = None,
    label_words: inputs.Words | None = None,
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
        images: Patient ids, and columns for subgroups. The ids may stand in `truth` or `scores`
            instead. With none, each film counts as a patient, and the verdict says so.
        boxes: The lesions' boxes.
        detections: The candidate's boxes.
        internal_truth: The labels of a test set from the hospital that the model learned from.
        internal_scores: The candidate's scores on that set.
        internal_images: That set's patient ids.
        validation_truth: Labels of other films, on which thresholds are fixed.
        validation_scores: The candidate's scores on those films.
        thresholds: The maker's own threshold for each finding, in place of validation films.
        columns: For any of our column names, the heading or headings that it has in your tables.
        label_words: What other words for labels mean: 1, 0, or None for unknown.
        awaiting_labels: Count the scored films that `truth` lacks, rather than refuse them.
        cohort: The external cohort's name in the verdict, if there is one.
        candidates: How many models you are trying on these films at this look.
        look: Which time this is that you judge on these films, or on part of them. With
            `candidates`, it tightens the bounds of a policy that sets `correct_for_looks`.
        name: What the dossier calls the model.
        prevalence: The share of your films that have each finding, or any. The dossier then gives
            the cases found, cases missed and false alarms per 1,000 films.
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
    reading = Reading.of(columns, awaiting_labels=awaiting_labels)
    given = {"truth": truth, "scores": scores, "images": images, "boxes": boxes}
    external = {
        key: replace(_tables_of(**own), reading=reading)
        for key, own in _by_cohort(given | {"detections": detections}, cohort).items()
    }
    limits = read_policy(policy)
    tries = Look(
        number=parse_as(PositiveInt, look, origin="`look`"),
        candidates=parse_as(PositiveInt, candidates, origin="`candidates`"),
    )
    shares = parse_as(Prevalence | None, prevalence, origin="`prevalence`")
    declared = parse_as(dict[Finding, FiniteFloat], thresholds or {}, origin="`thresholds`")
    for argument, named in (("thresholds", declared), ("prevalence", shares)):
        for finding in named.keys() - limits.findings if isinstance(named, Mapping) else ():
            hint = suggest(finding, limits.findings)
            raise InputError(f'`{argument}`: "{finding}" is no finding of the policy. {hint}')
    internal = _other_set("internal", reading, internal_truth, internal_scores, internal_images)
    validation = _other_set("validation", reading, validation_truth, validation_scores)
    if internal and INTERNAL in external:
        raise InputError(f'`cohort` names the external films. Give another name than "{INTERNAL}".')
    if declared and validation:
        raise InputError("Give `thresholds` or `validation_scores`, and not both.")

    words = inputs.checked_words(label_words)
    evidence = evidence_from(external, internal, validation or declared, limits.findings, words)
    roles = {"external" if len(external) == 1 else key: one for key, one in external.items()}
    roles |= {"internal": internal} if internal else {}
    roles |= {"validation": validation} if validation else {}
    reading.refuse_unused(table for tables in roles.values() for table in tables.given().values())
    subject = {
        f"{role}.{kind}": digest
        for role, tables in roles.items()
        for kind, digest in tables.hashes().items()
    }
    verdict = judge(replace(evidence, look=tries), limits, subject=subject)
    if folder:
        _write(folder, name, verdict, evidence, shares, is_declared=bool(declared))
    return verdict


def clear(folder: Path) -> None:
    """An earlier pass must not be left lying beside a run that failed."""
    for name in (VERDICT, DOSSIER):
        (folder / name).unlink(missing_ok=True)


def _by_cohort(given: Mapping[str, Any], cohort: str) -> dict[str, dict[str, Any]]:
    if not isinstance(given["truth"], Mapping):
        return {cohort: dict(given)}
    names = [parse_as(Name, key, origin="`truth`") for key in given["truth"]]
    if not names or {INTERNAL, "validation"} & set(names):
        raise InputError('`truth` must name external cohorts, and none "internal" or "validation".')
    for argument, tables in given.items():
        if tables is not None and not isinstance(tables, Mapping):
            raise InputError(f"`truth` names cohorts, so `{argument}` must name them too.")
        for key in sorted(set(tables or ()) - set(names)):
            raise InputError(
                f'`{argument}`: "{key}" is no cohort of `truth`. {suggest(key, names)}'
            )
    for key in sorted(set(names) - set(given["scores"])):
        raise InputError(f'`scores` has none for "{key}". Give them, or leave that cohort out.')
    return {key: {kind: (one or {}).get(key) for kind, one in given.items()} for key in names}


def _tables_of(
    truth: Table,
    scores: ByRole,
    images: Table | None,
    boxes: Table | None,
    detections: ByRole | None,
) -> InputTables:
    scored, marked = _by_role(scores), _by_role(detections)
    if CANDIDATE not in scored or (scored.keys() | marked.keys()) - {CANDIDATE, CHAMPION}:
        raise InputError(f'Name the `scores` "{CANDIDATE}" and, if there is one, "{CHAMPION}".')
    return InputTables.of(truth, scored, images, boxes, marked)


def _by_role(given: ByRole | None) -> Mapping[str, Table]:
    if given is None:
        return {}
    return given if isinstance(given, Mapping) else {CANDIDATE: given}


def _other_set(
    role: str,
    reading: Reading,
    truth: Table | None,
    scores: Table | None,
    images: Table | None = None,
) -> InputTables | None:
    if truth is not None and scores is not None:
        tables = InputTables.of(truth, {CANDIDATE: scores}, images, role=f"{role}_")
        return replace(tables, reading=replace(reading, awaiting_labels=False))
    if any(table is not None for table in (truth, scores, images)):
        raise InputError(f"Give both `{role}_truth` and `{role}_scores`, or neither.")
    return None


def _write(
    folder: Path,
    name: str,
    verdict: Verdict,
    evidence: ModelEvidence,
    prevalence: Prevalence | None,
    *,
    is_declared: bool,
) -> None:
    origin = "Its maker's own" if is_declared else ThresholdRule().description
    dossier = Dossier(
        model=name,
        verdict=verdict,
        day=datetime.now(UTC).date(),
        standing="It was judged on its scores alone, and no registry was changed.",
        tested={
            **evidence.external,
            **({INTERNAL: evidence.internal} if evidence.internal else {}),
        },
        thresholds=evidence.thresholds,
        prevalence=prevalence,
        card=[("Thresholds", f"{origin}." if evidence.thresholds else "None was given.")],
        lineage=[("Trained on", "Unknown. Nothing shows that it has never seen these films.")],
    )
    write_dossier(dossier, folder / DOSSIER)
    if verdict.verdict != Outcome.PASS:
        for key, cohort in evidence.external.items():
            rows = worklist(cohort.images, cohort.cases.values(), CANDIDATE)
            write_worklist(rows, folder / WORKLISTS, key)
    verdict.save(folder / VERDICT)
