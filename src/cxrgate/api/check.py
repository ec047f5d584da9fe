"""`cxrgate.check`: a verdict on one candidate's score tables, or a choice among several."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat, PositiveInt

from cxrgate.api.check_outputs import WORKLISTS, clear, dossier_on, write_results
from cxrgate.data.given_tables import GivenTables
from cxrgate.data.identity import same_scores
from cxrgate.data.inputs import Columns, Layout, Words
from cxrgate.data.mix_ups import refuse_mix_ups
from cxrgate.data.predictions import ModelCard
from cxrgate.data.settings import Finding, Name, parse_as
from cxrgate.data.sheets import Table
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError, misspelling_of, refuse_unknown
from cxrgate.gates.gate import History, Rival
from cxrgate.gates.policy import PolicySource, read_policy
from cxrgate.gates.ranking import Choice, Ranking
from cxrgate.gates.tries import TRIES_FILE, Tries, id_of_try
from cxrgate.gates.verdict import Look, Verdict
from cxrgate.metrics.thresholds import (
    Prevalence,
    as_thresholds,
    cited,
    freeze_thresholds,
)
from cxrgate.sampling.sample import Drawn, films_of
from cxrgate.sampling.worklist import labels_kept_in

log = logging.getLogger(__name__)

CANDIDATE, CHAMPION, VALIDATION = "candidate", "champion", "validation"

type ByModel = Table | Mapping[str, Table]


def check(
    policy: PolicySource,
    truth: Table | Mapping[str, Table],
    scores: ByModel | Mapping[str, ByModel],
    *,
    images: Table | Mapping[str, Table] | None = None,
    boxes: Table | Mapping[str, Table] | None = None,
    detections: ByModel | Mapping[str, ByModel] | None = None,
    sample: Drawn | Mapping[str, Drawn] | None = None,
    internal_truth: Table | None = None,
    internal_scores: ByModel | None = None,
    internal_images: Table | None = None,
    validation_truth: Table | None = None,
    validation_scores: ByModel | None = None,
    thresholds: Mapping[str, float] | Mapping[str, Mapping[str, float]] | None = None,
    readers: Table | Mapping[str, Table] | None = None,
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
    """Apply a policy's gates to one model's scores or several, on one external cohort or several.

    Each table is a DataFrame or a file's path, laid out as for `evaluate`.

    Args:
        policy: The limits, alone or under `gates`: a mapping, or the path of a YAML file, which
            may be a whole params.yaml.
        truth: The external cohort's labels. For several cohorts, map each one's name to its table,
            and do the same for `scores`, `images`, `boxes` and `detections`.
        scores: The candidate's scores on it. For several candidates, map each one's name to its
            table, and do the same for `detections`, `internal_scores`, `validation_scores` and
            `thresholds`. The name "champion" is that of the model to be matched.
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
        readers: Radiologists' own calls on the external films, with a column `reader`.
        columns: For any of our column names, the heading or headings that it has in your tables.
        label_words: What other words for labels mean: 1, 0, or None for unknown.
        awaiting_labels: Say that the scored films which `truth` lacks are still to be labelled.
        cohort: The external cohort's name in the verdict, if there is one.
        candidates: How many models you are trying at this look, if more than are given here.
        look: Which time this is that you judge on these films, or on part of them. With
            `candidates`, it tightens the bounds. Earlier tries in `out` are counted unasked.
        name: What the dossier calls the model, if there is one candidate.
        prevalence: The share of your films that have each finding, or any. It governs predictive
            values and calibration, and the dossier gives the cases found, cases missed and false
            alarms per 1,000 films.
        out: A folder for verdict.json, dossier.html and, unless a model passes, the worklists.
            Several candidates also get comparison.html, ranking.csv and a dossier each.

    Returns:
        A verdict. Its `verdict` is "pass", "fail" or "insufficient evidence", and `to_frame()`
        gives a row for each check and each gate that was not applied. `caveats` says what else was
        left out. A refusal raises nothing. For several candidates it is the verdict on the best,
        and also has `verdicts`, by name and best first, and the `winner`, which is None if no
        model passed.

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
    given: dict[str, Any] = {"truth": truth, "scores": scores, "images": images, "boxes": boxes}
    given |= {"detections": detections, "sample": sample, "readers": readers}
    external = {key: _tables_of(**own) for key, own in _by_cohort(given, cohort).items()}
    names = _candidates_in(external)
    limits, layout = read_policy(policy), Layout.of(columns, label_words)
    stated = Look(
        number=parse_as(PositiveInt, look, origin="`look`"),
        candidates=max(len(names), parse_as(PositiveInt, candidates, origin="`candidates`")),
    )
    shares = parse_as(Prevalence | None, prevalence, origin="`prevalence`")
    declared = _thresholds_of(names, thresholds or {})
    for argument, named in (
        *(("thresholds", own) for own in declared.values()),
        ("prevalence", shares),
    ):
        if isinstance(named, Mapping):
            refuse_unknown(f"`{argument}`", named, "is no finding of the policy", limits.findings)
    others = _other_set(INTERNAL, names, internal_truth, internal_scores, internal_images)
    others |= _other_set(VALIDATION, names, validation_truth, validation_scores)
    for role in others.keys() & external.keys():
        raise InputError(f'`cohort` names the external films. Give another name than "{role}".')
    if VALIDATION in others and any(map(declared.get, others[VALIDATION].scores)):
        raise InputError("Give `thresholds` or `validation_scores`, and not both.")

    read = {}
    for key, tables in (external | others).items():
        is_awaiting = awaiting_labels and key in external
        read[key], notes = tables.read(key, limits.findings, layout, awaiting_labels=is_awaiting)
        if key in external:
            read[key] = read[key].at_prevalence(shares)
        for note in notes:
            log.warning(note)
    layout.refuse_unused()

    tries, dossiers = Tries.kept_in(folder), {}
    earlier_labels = labels_kept_in(folder / WORKLISTS, external) if folder else {}
    for model in names:
        own = {key: tables for key, tables in (external | others).items() if model in tables.scores}
        test_sets = [read[key] for key in own if key != VALIDATION or key in external]
        validation = read[VALIDATION] if VALIDATION in own.keys() & others.keys() else None
        refuse_mix_ups(model, test_sets, validation, declared[model])
        fixed = as_thresholds(freeze_thresholds(validation)).get(model) if validation else None
        card = ModelCard(name=model, findings=limits.findings, thresholds=fixed or declared[model])
        subject = {
            f"{'external' if [key] == list(external) else key}.{kind}": digest
            for key, tables in own.items()
            for kind, digest in tables.hashes([model, CHAMPION]).items()
        }
        tried = id_of_try([read[key] for key in external], card)
        history = History(
            tries.look_for(tried, limits, stated),
            _champion_of(model, external, read),
            earlier_labels=earlier_labels,
        )
        verdict = limits.judge(test_sets, card, history, subject=subject | cited(shares))
        tries = tries.with_verdict(tried, verdict)
        title = name if len(names) == 1 and name != CANDIDATE else model
        dossiers[model] = dossier_on(title, card, verdict, test_sets, shares, is_declared=not fixed)

    verdicts = {model: dossier.verdict for model, dossier in dossiers.items()}
    ranking = Ranking(limits, [read[key] for key in external], verdicts)
    if folder:
        tries.save(folder / TRIES_FILE)
        write_results(ranking, dossiers, folder)
    return verdicts[names[0]] if len(names) == 1 else Choice.of(ranking)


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
    scores: ByModel,
    images: Table | None,
    boxes: Table | None,
    detections: ByModel | None,
    sample: Drawn | None,
    readers: Table | None,
) -> GivenTables:
    scored = _by_model(scores, [CANDIDATE], "scores")
    marked = _by_model(detections, [model for model in scored if model != CHAMPION], "detections")
    refuse_unknown("`detections`", marked, "has no `scores`", scored)
    return GivenTables.of(truth, scored, images, boxes, marked, films_of(sample), readers)


def _candidates_in(external: Mapping[str, GivenTables]) -> list[str]:
    """List the candidates by name, so that the order in which they were given decides nothing."""
    names = sorted({model for tables in external.values() for model in tables.scores} - {CHAMPION})
    if not names:
        raise InputError(f'`scores` has no candidate. Give one a name other than "{CHAMPION}".')
    if len({name.lower() for name in names}) < len(names):
        raise InputError("Two names in `scores` differ only in letter case. Rename one.")
    for name in names:
        parse_as(Name, name, origin="`scores`")
        if name.lower() == CHAMPION or misspelling_of(name.lower(), [CHAMPION]):
            raise InputError(
                f'`scores` names "{name}". Write "{CHAMPION}", or a name less like it.'
            )
        for cohort in (key for key, tables in external.items() if name not in tables.scores):
            raise InputError(f"{name} has no `scores` for {cohort}. Give them for each cohort.")
    return names


def _by_model(given: ByModel | None, names: Sequence[str], argument: str) -> Mapping[str, Table]:
    """Take a table with no name for that of the only candidate."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return given
    if len(names) != 1:
        raise InputError(f"There are several candidates, so `{argument}` must name whose it is.")
    return {names[0]: given}


def _thresholds_of(names: Sequence[str], given: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    if given and not all(isinstance(own, Mapping) for own in given.values()):
        if len(names) > 1:
            raise InputError(
                "There are several candidates, so `thresholds` must name whose each is."
            )
        given = {names[0]: given}
    refuse_unknown("`thresholds`", given, "is no candidate", names)
    kind = dict[Finding, FiniteFloat]
    return {name: parse_as(kind, given.get(name, {}), origin="`thresholds`") for name in names}


def _other_set(
    role: str,
    names: Sequence[str],
    truth: Table | None,
    scores: ByModel | None,
    images: Table | None = None,
) -> dict[str, GivenTables]:
    scored = _by_model(scores, names, f"{role}_scores")
    refuse_unknown(f"`{role}_scores`", scored, "is no candidate", names)
    if truth is not None and scored:
        return {role: GivenTables.of(truth, scored, images, role=f"{role}_")}
    if scored or truth is not None or images is not None:
        raise InputError(f"Give both `{role}_truth` and `{role}_scores`, or neither.")
    return {}


def _champion_of(
    model: str, external: Mapping[str, GivenTables], read: Mapping[str, TestSet]
) -> list[Rival]:
    if not any(CHAMPION in tables.scores for tables in external.values()):
        return []
    for name, tables in external.items():
        if CHAMPION not in tables.scores:
            raise InputError(f"The champion has no `scores` for {name}. Give them for each cohort.")
        pairs = [(own.scores[model], own.scores[CHAMPION]) for own in read[name].labelled]
        # A model may well keep its predecessor's head for some findings, but not for all.
        if pairs and all(same_scores(*pair) for pair in pairs):
            whose = "the candidate's" if model == CANDIDATE else f"{model}'s"
            raise InputError(
                f"{tables.scores[CHAMPION]} holds {whose} own scores, and no model is "
                "worse than itself.\nGive the champion's scores, or none."
            )
    return [Rival(CHAMPION)]
