"""Compare with the champion, write the dossiers, publish, and give the verdicts.

It runs last, every time: DVC cannot know what MLflow holds, or has lost.
"""

import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from cxrgate.audit.figures import FIGURES_FILE
from cxrgate.gates.verdict import Outcome
from cxrgate.metrics.worklist import worklist, write_worklist
from cxrgate.registry import aliases
from cxrgate.registry.candidates import Candidate, Judged, Trained
from cxrgate.registry.entries import Action, Event
from cxrgate.registry.judging import Judgements, Terms, judge_all
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.promotion import Promotion, promote, register_trial
from cxrgate.registry.publication import attach_dossier
from cxrgate.registry.rounds import attempts_on
from cxrgate.report.dossier.page import in_brief, write_comparison, write_dossier
from cxrgate.report.summary import Summary, reasons
from cxrgate.report.tables import leanings, outside_the_gate
from cxrgate.study.api import Study
from cxrgate.study.champions import can_score, output_of, refuse_partners_without
from cxrgate.study.dossier import dossier_on
from cxrgate.study.freshness import current_data, current_subject, is_current_development
from cxrgate.study.kept_scores import keep_scores, score_alike
from cxrgate.study.loading import load_held_out, load_test_sets, load_training_record
from cxrgate.study.monitoring import freeze_reference
from cxrgate.study.registry import open_ledger
from cxrgate.study.sources import hash_films, hash_ingested
from cxrgate.study.trials import ASKED_TO_PROMOTE, is_trial

log = logging.getLogger(__name__)

TRIAL = (
    "This was a trial: it counts as a look, and moved no alias. To act on it, run `dvc repro`, "
    f"or set {ASKED_TO_PROMOTE}=1 for `dvc exp run`."
)


def run(study: Study) -> None:
    paths = study.paths
    # If this run fails, an earlier run's pass must not be taken for its result.
    paths.summary.unlink(missing_ok=True)
    for folder in (paths.verdicts, paths.dossiers):
        shutil.rmtree(folder, ignore_errors=True)
    for model in study.config.model_names:
        current_subject(study, model)
    terms = Terms(
        study.config.gates,
        current_data(study),
        hash_films(study, sorted(study.config.external_cohorts)),
        hash_ingested(study),
        {name: load_held_out(study, name) for name in study.config.test_cohorts},
        partial(output_of, study),
        is_trial(),
        partial(can_score, study),
        partial(score_alike, study),
        partial(is_current_development, study),
    )
    keep_scores(study)
    models = [
        Trained(name, paths.bundles / name, load_training_record(study, name))
        for name in study.config.model_names
    ]

    with open_ledger(study, "record" if terms.is_trial else "promote") as ledger:
        before = ledger.state
        strays = list(aliases.discrepancies(ledger, before))
        if before.champion:
            refuse_partners_without(study, before.champion)
        judged = judge_all(ledger, models, terms)
        candidates = [_candidate(study, model) for model in judged.models]
        for candidate in candidates:
            candidate.verdict.save(paths.verdicts / f"{candidate.name}.json")
        judged = replace(judged, models=candidates)
        result = (register_trial if terms.is_trial else promote)(ledger, judged)
        _present(study, ledger, judged, result, terms)
        for holder in result.state.holders:
            freeze_reference(study, ledger, holder)
        remaining = list(aliases.discrepancies(ledger, result.state))
        notes = [
            *([TRIAL] if terms.is_trial else []),
            *_announcements(ledger, judged, result),
            *_ungated_shortcuts(study, candidates),
            *(f"Mended: {stray}" for stray in strays if stray not in remaining),
            *remaining,
            f"Every check is in the dossiers, in {paths.relative(paths.dossiers)}/.",
            *_worklists(study, candidates),
            *filter(None, [study.config.notice]),
        ]
    verdicts = {candidate.name: candidate.verdict for candidate in candidates}
    summary = Summary(verdicts, result.versions, notes)
    paths.summary.write_text(summary.markdown(), encoding="utf-8")
    for part in summary.printout():
        log.info(part)


def _candidate(study: Study, judged: Judged) -> Candidate:
    paths, metrics, model = study.paths, study.metrics(), judged.name
    shown = [
        *(paths.metrics, paths.comparisons),
        *(paths.validation / f"{cohort}.json" for cohort in study.config.cohorts),
        *sorted([*paths.gallery.glob("*.png"), *paths.plots.glob("*.png")]),
    ]
    attachments = {path.relative_to(paths.outputs).as_posix(): path for path in shown}
    attachments["audit.csv"] = paths.audits / model / FIGURES_FILE
    own_metrics = metrics[metrics["model"] == model]
    return Candidate(
        *(model, judged.bundle, judged.training, judged.verdict, own_metrics, attachments),
        {name: cohort.role for name, cohort in study.config.cohorts.items()},
        context=judged.context,
        approval=judged.approval,
    )


def _present(
    study: Study, ledger: Ledger, judged: Judgements, result: Promotion, terms: Terms
) -> None:
    """Dossiers come after the decision, since each gives its model's version and standing."""
    entries = ledger.entries
    state = ledger.state
    looks, dossiers = attempts_on(terms.films, state.judged), []
    for model in judged.models:
        day = max(one.time for one in entries if one.event.ref.weights == model.weights).date()
        version, rollback = result.versions[model.name], judged.barred.get(model.weights)
        dossier = dossier_on(study, model, state, version, day, looks, rollback)
        write_dossier(dossier, path := study.paths.dossiers / f"{model.name}.html")
        is_aside = terms.is_trial and any(ref.weights == model.weights for ref in state.holders)
        attach_dossier(ledger.connection, model, path, None if is_aside else in_brief(dossier))
        dossiers.append(dossier)
    if len(dossiers) > 1:
        write_comparison(dossiers, study.paths.comparison)


def _worklists(study: Study, models: Sequence[Judged]) -> Iterator[str]:
    """They name films, so they stay in the study's folder, and out of git and MLflow."""
    refused = [model for model in models if model.verdict.verdict != Outcome.PASS]
    for model in refused:
        for test_set in load_test_sets(study, [model.name]):
            if test_set.name in model.verdict.cohorts:
                rows = worklist(test_set, model.name, study.config.gates.findings)
                write_worklist(rows, study.paths.worklists / model.name, test_set.name)
    if any((study.paths.worklists / model.name).is_dir() for model in refused):
        folder = study.paths.relative(study.paths.worklists)
        yield f"If the labels are in doubt, {folder}/ lists films for a radiologist to read again."


def _ungated_shortcuts(study: Study, models: Sequence[Judged]) -> Iterator[str]:
    """Name what the audit found and no check says: of a finding that is not gated, or if waived."""
    for model in models:
        figures = outside_the_gate(study.audit(model.name), model.verdict)
        for shortcut, findings in leanings(figures).items():
            yield f"Not gated: for {', '.join(findings)}, {model.name} leans on {shortcut}."


def _review_of(event: Event, judged: Judgements) -> Iterator[str]:
    ref, before = event.ref, judged.state
    verdicts = {one.verdict.sha256: one.verdict for one in judged.incumbents}
    is_own = any(model.bundle_sha256 == ref.bundle for model in judged.models)
    if event.action == Action.CONFIRM and not is_own:
        yield f"{ref.title}, which the study no longer trains, was judged again and passed."
    elif event.action == Action.WITHDRAW:
        holders = {one.weights for one in (before.champion, before.challenger) if one}
        loss = "has lost the alias" if ref.weights in holders else "can no longer be restored"
        why = event.reason or (
            not is_own and ref.verdict in verdicts and "; ".join(reasons(verdicts[ref.verdict]))
        )
        yield f"{ref.title}, {loss}{f': {why}' if why else ''}."


def _announcements(ledger: Ledger, judged: Judgements, result: Promotion) -> Iterator[str]:
    state = result.state
    if result.was_overtaken:
        yield "Another run changed the registry first. Run `dvc repro` again to compare with it."
    for event in result.events:
        yield from _review_of(event, judged)
    for model in judged.models:
        if model.weights in judged.barred:
            yield f"{model.name} was rolled back, so these weights stay out."
    own = {model.bundle_sha256 for model in judged.models}
    for one in judged.incumbents:
        # No row of the table shows what the verdict on this one left out.
        if state.champion and state.champion.bundle == one.bundle_sha256 not in own:
            yield from (f"Of the champion: {caveat}" for caveat in one.verdict.caveats)
    if challenger := state.challenger:
        yield (
            f"Challenger: {challenger.model}, version {aliases.version_of(ledger, challenger)}, "
            "waits for `cxrgate registry approve`."
        )
    if champion := state.champion:
        yield (
            f"Champion: {champion.model}, version {aliases.version_of(ledger, champion)}, "
            f"as models:/{ledger.connection.name}@champion."
        )
        if any(
            one.bundle_sha256 == champion.bundle and not one.manifest.can_be_served
            for one in (*judged.models, *judged.incumbents)
        ):
            yield "That records the decision. A model of this kind cannot be served from there."
    else:
        yield "No champion."
