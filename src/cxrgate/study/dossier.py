"""Gather what the dossier on one of a study's models shows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date

import numpy as np

from cxrgate.audit.figures import EXAMPLES_FILE
from cxrgate.audit.reliance import parts_named
from cxrgate.audit.transplants import dissector, transplanted
from cxrgate.data.cohort import Cohort
from cxrgate.data.counts import COUNTS_FILE, Flow, IngestCounts
from cxrgate.data.tables import INTERNAL, load_table, model_labelled
from cxrgate.data.test_set import TestSet
from cxrgate.imaging.framing import quantised
from cxrgate.labeller.review import ACCURACY_FILE, LabelAccuracy
from cxrgate.models.manifest import Manifest
from cxrgate.pages import in_words
from cxrgate.registry.choice import Contest
from cxrgate.registry.entries import RegistryState
from cxrgate.registry.judging import Judgement, Judgements
from cxrgate.registry.rollbacks import Rollback
from cxrgate.report.dossier.audit import Example
from cxrgate.report.dossier.origins import CohortOrigin, splits_of
from cxrgate.report.dossier.page import Dossier
from cxrgate.study.api import Study
from cxrgate.study.loading import films_on_show, load_films, load_held_out, load_manifest
from cxrgate.training.records import TrainingRecord

DECLARED = "declared, not verified"

type Row = tuple[str, str | None]


def dossier_on(
    study: Study,
    own: Judgement,
    judged: Judgements,
    state: RegistryState,
    version: int,
    day: date,
    looks: Mapping[str, int],
) -> Dossier:
    """Gather the dossier on a candidate, in the registry's `state` after today's decisions."""
    model, rollback = own.model, judged.barred.get(own.ref.weights)
    paths, config, manifest = study.paths, study.config, model.manifest
    flow = Flow.load(paths.flow)
    is_probed = manifest.can_run and load_held_out(study, config.audited_cohort).has_films
    return Dossier(
        study=study.name,
        model=model.name,
        version=version,
        day=day,
        standing=_standing(own, state, rollback),
        choice=_choice(own, judged, state),
        is_rolled_back=rollback is not None,
        description=manifest.description,
        notice=config.notice,
        verdict=own.verdict,
        looks=looks,
        card=manifest.card(model.name),
        test_sets=list(map(_labelled, judged.test_sets)),
        prevalence=config.prevalence,
        about=[
            *_supplied(study),
            *_card(own, is_rolled_back=rollback is not None),
            *_audited(study, is_probed=is_probed),
        ],
        lineage=[*_lineage(manifest, model.training), *_declared(manifest)],
        sources=[_origin(study, name) for name in config.cohorts],
        splits=splits_of(flow) if config.internal_cohorts else None,
        audit_figures=study.audit(model.name) if is_probed else None,
        examples=list(load_examples(study, model.name)),
        data_audit=paths.data_audit if manifest.is_trained else None,
        gallery=paths.gallery / model.name,
    )


def _labelled(test_set: TestSet) -> TestSet:
    return replace(test_set, cases={cases.finding: cases for cases in test_set.labelled})


def _standing(own: Judgement, state: RegistryState, rollback: Rollback | None) -> str:
    model, champion, approvers = own.model, state.champion, own.verdict.policy.approvers
    if rollback:
        return f'It was rolled back ("{rollback.reason}"), and cannot be the champion again.'
    if champion and champion.weights == model.weights:
        return "It is the champion."
    if state.challenger and state.challenger.weights == model.weights:
        if approvers:
            return f"It waits for the approval of {' or '.join(approvers)}."
        return "It is like a model that was rolled back, so it waits for approval."
    instead = "There is no champion."
    if champion:
        other = "another version of " if champion.model == model.name else ""
        instead = f"The champion is {other}{champion.model}."
    if any(ref.weights == model.weights for ref in (*state.withdrawn, *state.champions)):
        return f"It was the champion, and has lost that place. {instead}"
    return f"It was not chosen. {instead}" if own.verdict.passed else instead


def _choice(own: Judgement, judged: Judgements, state: RegistryState) -> str | None:
    """Say nothing if another run decided first, since today's choice then came to nothing."""
    contest = Contest(judged, state)
    holders = {ref.weights for ref in (state.champion, state.challenger) if ref}
    return contest.why(own) if contest.winner and contest.winner.ref.weights in holders else None


def load_examples(study: Study, model: str) -> Iterator[Example]:
    """Draw films that show a model's shortcuts: each finding's pair with the median effect."""
    framing = load_manifest(study, model).framing
    if framing is None or not (path := study.paths.audits / model / EXAMPLES_FILE).exists():
        return
    test, pairs = load_held_out(study, study.config.audited_cohort), load_table(path)
    allowed = set(films_on_show(study, test)["image_id"])
    pairs = pairs[pairs["image_id"].isin(allowed) & pairs["donor_id"].isin(allowed)]
    pairs = pairs.iloc[(pairs["score_with_part"] - pairs["score"]).argsort()]
    for finding in study.config.gates.findings:
        if rows := pairs[pairs["finding"] == finding].to_dict("records"):
            pair = rows[len(rows) // 2]
            ids = [pair["image_id"], pair["donor_id"]]
            films = load_films(study, test.subset(ids), framing)
            places = list(map(films.cohort.images["image_id"].tolist().index, ids))
            own, donor = map(dissector(films), places)
            changed = transplanted(own, dict.fromkeys(parts_named(pair["part"]), donor))
            without, giver = (quantised(film.pixels, np.uint8) for film in (own, donor))
            scores = pair["score"], pair["score_with_part"]
            yield Example(finding, pair["part"], without, changed, giver, *scores)


def _origin(study: Study, name: str) -> CohortOrigin:
    folder, review = study.paths.cohorts / name, study.paths.report_labels / name / ACCURACY_FILE
    cohort = Cohort.load(folder)
    return CohortOrigin(
        name=name,
        role=study.config.cohorts[name].role,
        counts=IngestCounts.load(folder / COUNTS_FILE),
        is_mined=cohort.facts.is_mined,
        model_labelled=sorted(model_labelled(cohort.truth)),
        accuracy=LabelAccuracy.load(review) if review.is_file() else None,
    )


def _supplied(study: Study) -> list[Row]:
    return [(in_words(topic).capitalize(), text) for topic, text in study.config.model_card]


def _card(own: Judgement, *, is_rolled_back: bool) -> Iterator[Row]:
    manifest, approval = own.model.manifest, own.ref.approval
    yield "Input", manifest.settings.input_description
    if manifest.is_trained:
        yield "Output", f"A score from 0 to 1 for {_listed(manifest.findings)}."
    else:
        yield "Output", f"A score for {_listed(manifest.findings)}. Any other was not evaluated."
    is_approved = own.verdict.passed and not is_rolled_back
    approved = _listed(approval.findings) if is_approved else "no finding"
    yield "Passed for", f"{approved.capitalize()}. No gate vouches for any other score."
    if is_approved:
        ages = "Ages {} to {}".format(*approval.ages) if approval.ages else "No ages are recorded"
        views = f"views {', '.join(approval.views)}" if approval.views else "no views are recorded"
        yield "Passed on", f"{ages}; {views}."
    yield "Thresholds", _origin_of_thresholds(manifest)


def _origin_of_thresholds(manifest: Manifest) -> str:
    fitted = manifest.threshold_rule.description
    declared = manifest.declared_thresholds
    if not declared:
        return (
            f"{fitted}." if manifest.thresholds else "None is declared, and none could be fitted."
        )
    others = f" {fitted}, for the rest." if manifest.thresholds.keys() - declared else ""
    return f"Its maker's for {_listed(declared)}, as declared.{others}"


def _audited(study: Study, *, is_probed: bool) -> Iterator[Row]:
    if is_probed and (cohort := study.config.audited_cohort) != INTERNAL:
        yield (
            "Shortcut audit",
            f"There is no internal test set, so the films of {cohort} stood in for it. A shortcut "
            "that went with disease only at the model's own hospital cannot show there.",
        )


def _declared(manifest: Manifest) -> Iterator[Row]:
    if (config := manifest.imported) is None:
        return
    yield "Its maker's version", config.version and f"{config.version} ({DECLARED})."
    if config.trained_on is None:
        yield "Trained on", "Not declared."
    else:
        yield "Trained on", f"{', '.join(config.trained_on) or 'No films'} ({DECLARED})."
    if manifest.can_run:
        yield "Preprocessing", manifest.expected_scores or "Not checked against known scores."
    if manifest.validation_auc is not None:
        yield "Mean AUC on validation", f"{manifest.selection_score:.3f}."
    yield "Hash of its files and settings", manifest.weights_sha256


def _lineage(manifest: Manifest, training: TrainingRecord | None) -> Iterator[Row]:
    if (summary := manifest.training) is None:
        return
    start = "pretrained" if summary.pretrained else "random"
    seen = f" that saw {', '.join(manifest.pretrained_on)}" if manifest.pretrained_on else ""
    backbone = getattr(manifest.settings, "backbone", None) or "Its own"
    yield "Backbone", f"{backbone}, from {start} weights{seen}."
    if training is None:
        return
    lineage, recipe = training.lineage, summary.recipe
    share, boxed = lineage.config.fraction, lineage.config.box_fraction
    boxes = f", with boxes for {100 * boxed:g}%" if boxed < share else ""
    cohorts = ", ".join(summary.cohorts)
    yield "Trained on", f"{cohorts}: {100 * share:g}% of the training patients{boxes}."
    length = f"{recipe.steps:,} steps" if recipe.steps else f"{recipe.epochs:g} epochs"
    yield (
        "Recipe",
        f"{length} in batches of {recipe.batch_size}; {recipe.optimiser} at "
        f"{recipe.learning_rate:.3g}, {_listed([recipe.schedule])}; seed {summary.seed}.",
    )
    if kinds := recipe.repair.kinds:
        # A reader should know that the audit's transplants move the same things.
        told = (
            "It reads films that are cleaned of their"
            if lineage.config.network.cleaned_of
            else "It learned from films that had other films'"
        )
        yield "Repair", f"{told} {_listed([*kinds])}."
    if columns := recipe.repair.balance:
        yield "Balance", f"Its training films were reweighted by {_listed(columns)}."
    chosen = (
        f"After {len(lineage.tuning.trials)} tuning trials, the checkpoint at step "
        f"{training.best_step:,}, with a mean AUC of {manifest.validation_auc:.3f}."
    )
    if (swapped := manifest.validation_auc_with_swapped_surrounds) is not None:
        chosen += (
            f" With each chest set in another film's corners and edges, it is {swapped:.3f}. "
            "The lower of the two chooses among models that pass."
        )
    yield "Chosen on validation", chosen
    yield "Hardware", lineage.hardware
    changes = ", with uncommitted changes" if lineage.git_dirty else ""
    yield "Git commit", f"{lineage.git_commit or 'None'}{changes}"
    yield "Hash of the weights", manifest.weights_sha256
    yield "Hash of the training code", lineage.code_sha256


def _listed(names: list[str]) -> str:
    return in_words(", ".join(names))
