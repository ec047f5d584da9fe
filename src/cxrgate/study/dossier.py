"""Gather what the dossier on one of a study's models shows."""

from collections.abc import Iterator, Mapping
from datetime import date

from cxrgate.cohorts.counts import COUNTS_FILE, Flow, IngestCounts
from cxrgate.gates.checks import Outcome
from cxrgate.io.tables import INTERNAL, Cohort, model_labelled
from cxrgate.labeller.review.accuracy import ACCURACY_FILE, LabelAccuracy
from cxrgate.models.manifest import BundleManifest
from cxrgate.registry.candidates import Judged
from cxrgate.registry.entries import RegistryState
from cxrgate.render.dossier.page import Dossier
from cxrgate.render.dossier.sources import CohortOrigin, splits_of
from cxrgate.study.api import Study
from cxrgate.study.evidence import cohort_evidence
from cxrgate.study.examples import load_examples
from cxrgate.training.records import TrainingRecord

type Row = tuple[str, str | None]


def dossier_on(
    study: Study,
    model: Judged,
    state: RegistryState,
    version: int,
    day: date,
    looks: Mapping[str, int],
) -> Dossier:
    """`day` is that of the ledger's last word on it, so an idle run writes the same page."""
    paths, config, manifest = study.paths, study.config, model.manifest
    flow = Flow.load(paths.flow)
    return Dossier(
        study=study.name,
        model=model.name,
        version=version,
        day=day,
        standing=standing_of(model, state),
        is_rolled_back=model.weights in state.barred_weights,
        description=manifest.network.description,
        notice=config.notice,
        verdict=model.verdict,
        looks=looks,
        # External cohorts first: they are what the verdict rests on.
        tested={
            name: cohort_evidence(study, model.name, name, config.reported_findings)
            for name in sorted(config.test_cohorts, key=lambda name: name == INTERNAL)
        },
        thresholds=manifest.thresholds,
        card=[*_supplied(study), *_card(model)],
        lineage=list(_lineage(manifest, model.training)),
        sources=[_origin(study, name) for name in config.cohorts],
        splits=splits_of(flow) if flow.splits else None,
        audit_figures=study.audit(model.name),
        examples=list(load_examples(study, model.name)),
        data_audit=paths.data_audit,
        gallery=paths.gallery / model.name,
    )


def standing_of(model: Judged, state: RegistryState) -> str:
    champion, approvers = state.champion, model.verdict.policy.approvers
    for event in state.rollbacks:
        if event.contender.weights == model.weights:
            return f'It was rolled back ("{event.reason}"), and cannot be the champion again.'
    if champion and champion.weights == model.weights:
        return "It is the champion."
    if state.challenger and state.challenger.weights == model.weights:
        return f"It waits for the approval of {' or '.join(approvers)}."
    instead = f"The champion is {champion.model}." if champion else "There is no champion."
    if any(ref.weights == model.weights for ref in state.withdrawn):
        return f"It was the champion, and has lost that place. {instead}"
    return f"It was not chosen. {instead}" if model.verdict.verdict == Outcome.PASS else instead


def _origin(study: Study, name: str) -> CohortOrigin:
    folder, review = study.paths.cohorts / name, study.paths.report_labels / name / ACCURACY_FILE
    return CohortOrigin(
        name=name,
        role=study.config.cohorts[name].role,
        counts=IngestCounts.load(folder / COUNTS_FILE),
        model_labelled=sorted(model_labelled(Cohort.load(folder).truth)),
        accuracy=LabelAccuracy.load(review) if review.is_file() else None,
    )


def _supplied(study: Study) -> list[Row]:
    return [(topic.replace("_", " ").capitalize(), text) for topic, text in study.config.model_card]


def _card(model: Judged) -> Iterator[Row]:
    manifest, verdict = model.manifest, model.verdict
    size, passed = manifest.network.size, verdict.verdict == Outcome.PASS
    yield "Input", f"One frontal chest radiograph, resized to {size} pixels square."
    yield "Output", f"A score from 0 to 1 for {_listed(manifest.findings)}."
    approved = _listed(verdict.policy.findings) if passed else "no finding"
    yield "Passed for", f"{approved.capitalize()}. No gate vouches for any other score."
    yield "Thresholds", "Where sensitivity and specificity sum highest, on the validation films."


def _lineage(manifest: BundleManifest, training: TrainingRecord | None) -> Iterator[Row]:
    start = "pretrained" if manifest.pretrained else "random"
    seen = f" that saw {', '.join(manifest.pretrained_on)}" if manifest.pretrained_on else ""
    backbone = getattr(manifest.network, "backbone", None) or "Its own"
    yield "Backbone", f"{backbone}, from {start} weights{seen}."
    if training is None:
        return
    lineage, recipe = training.lineage, manifest.recipe
    share, boxed = lineage.config.fraction, lineage.config.box_fraction
    boxes = f", with boxes for {100 * boxed:g}%" if boxed < share else ""
    cohorts = ", ".join(manifest.training_cohorts)
    yield "Trained on", f"{cohorts}: {100 * share:g}% of the training patients{boxes}."
    length = f"{recipe.steps:,} steps" if recipe.steps else f"{recipe.epochs:g} epochs"
    yield (
        "Recipe",
        f"{length} in batches of {recipe.batch_size}; {recipe.optimiser} at "
        f"{recipe.learning_rate:.3g}, {_listed([recipe.schedule])}; seed {manifest.seed}.",
    )
    chosen = (
        f"After {len(lineage.tuning.trials)} tuning trials, the checkpoint at step "
        f"{training.best_step:,}, with a mean AUC of {manifest.validation_auc:.3f}."
    )
    if (swapped := manifest.validation_auc_in_strangers_surrounds) is not None:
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
    return ", ".join(names).replace("_", " ")
