"""Judge every model against the policy and the champion, publish, and write the dossiers.

It runs last, every time: DVC cannot know what MLflow holds, or has lost. A trial judges nothing.
"""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from cxrgate.audit.figures import FIGURES_FILE
from cxrgate.data.cohort import Cohort
from cxrgate.data.counts import COUNTS_FILE, IngestCounts
from cxrgate.data.test_set import TestSet
from cxrgate.imaging.guard import FilmGuard
from cxrgate.registry.datasets import CohortInput
from cxrgate.registry.entries import Action, Event
from cxrgate.registry.history import attempts_on
from cxrgate.registry.judging import Judgement, Judgements, Terms, judge_all
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.promotion import Promotion, promote
from cxrgate.registry.publication import ExportedModel, discrepancies, version_of
from cxrgate.registry.rollbacks import ROLLBACKS_FILE, known_rollbacks, list_rollbacks
from cxrgate.registry.runs import commit_at
from cxrgate.report.dossier.comparison import ComparisonPage, write_comparison
from cxrgate.report.dossier.page import in_brief, write_dossier
from cxrgate.report.summary import Summary, reasons
from cxrgate.report.tables import leanings, outside_the_gate
from cxrgate.sampling.worklist import keep_labels, labels_kept_in, worklist, write_worklist
from cxrgate.study.advice import how_to_choose, shortcuts_in
from cxrgate.study.api import Study
from cxrgate.study.dossier import dossier_on
from cxrgate.study.freshness import (
    current_data,
    current_subject,
    current_validation,
    is_current_development,
)
from cxrgate.study.kept_predictions import KeptPredictions
from cxrgate.study.loading import candidates, cohort_id, load_films, load_training_record
from cxrgate.study.monitoring import freeze_reference
from cxrgate.study.registry import open_ledger
from cxrgate.study.sources import hash_films, hash_ingested
from cxrgate.study.stages.conclude import (
    conclude_trial,
    log_figures,
    next_steps,
    verdict_of_no_skill,
)
from cxrgate.study.trial import is_trial, lasting_folder

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    paths = study.paths
    # If this run fails, an earlier run's pass must not be taken for its result.
    paths.summary.unlink(missing_ok=True)
    for folder in (paths.verdicts, paths.dossiers):
        shutil.rmtree(folder, ignore_errors=True)
    if is_trial(paths):
        conclude_trial(study)
    else:
        _judge_and_publish(study)


def _judge_and_publish(study: Study) -> None:
    paths, home = study.paths, lasting_folder(study.folder)
    models = [_exported(study, name) for name in candidates(study)]
    figures = {
        name: own for name in study.config.model_names if (own := current_validation(study, name))
    }
    verdicts = {
        name: verdict_of_no_skill(study, name, own)
        for name, own in figures.items()
        if own.has_no_skill
    }
    kept = KeptPredictions(study)
    kept.keep(models)
    terms = Terms(
        policy=study.config.gates,
        data=current_data(study),
        films=hash_films(study, _gated(study, kept.cohorts)),
        ingested=hash_ingested(study),
        cohorts=kept.cohorts,
        output_of=kept.output_of,
        reported=study.config.reported_findings,
        is_searchable=partial(is_current_development, study),
        rollbacks=partial(known_rollbacks, home),
        likeness=kept.likeness,
        prevalence=study.config.prevalence,
        earlier_labels=labels_kept_in(paths.worklists, kept.cohorts),
    )

    with open_ledger(study, "promote") as ledger:
        strays = list(discrepancies(ledger))
        if champion := ledger.state.champion:
            kept.refuse_partners_without(champion)
        judged = judge_all(ledger, models, terms)
        verdicts |= {own.model.name: own.verdict for own in judged.candidates}
        for name, verdict in verdicts.items():
            verdict.save(paths.verdicts / f"{name}.json")
        result = promote(ledger, judged, partial(_fit_guard, study, kept.cohorts))
        log_figures(study, ledger.connection, figures)
        _present(study, ledger, judged, result, terms)
        for holder in filter(None, [result.state.champion, result.state.challenger]):
            freeze_reference(study, ledger, holder)
        is_listed = list_rollbacks(home, result.state)
        remaining = list(discrepancies(ledger)) if strays else []
        shortcuts = {name: list(shortcuts_in(verdict)) for name, verdict in verdicts.items()}
        troubles, trials = next_steps(study, figures, shortcuts)
        dossiers = f"Every check is in the dossiers, in {paths.relative(paths.dossiers)}/."
        notes = [
            *_announcements(ledger, judged, result),
            *([f"Commit {ROLLBACKS_FILE}, so that clones know of each rollback."] * is_listed),
            *_ungated_shortcuts(study, judged.candidates),
            *(f"Mended: {stray}" for stray in strays if stray not in remaining),
            *remaining,
            *([dossiers] if models else []),
            *_worklists(study, judged),
            *troubles,
            *(trials and [*trials, *how_to_choose()]),
            *filter(None, [study.config.notice]),
        ]
    verdicts = {name: verdicts[name] for name in study.config.model_names}
    versions = {name: published.number for name, published in result.published.items()}
    barred = [own.model.name for own in judged.candidates if own.ref.weights in judged.barred]
    summary = Summary(verdicts, versions, notes, barred)
    paths.summary.write_text(summary.markdown(), encoding="utf-8")
    for part in summary.printout():
        log.info(part)


def _exported(study: Study, name: str) -> ExportedModel:
    """Open one of the study's models, or refuse if its evidence is stale."""
    current_subject(study, name)
    return ExportedModel.at(name, study.paths.bundles / name, load_training_record(study, name))


def _gated(study: Study, cohorts: Mapping[str, Cohort]) -> dict[str, Cohort]:
    """Keep the external cohorts on which the policy judges some finding."""
    policy = study.config.gates
    return {
        name: cohorts[name]
        for name in sorted(study.config.external_cohorts)
        if any(
            policy.gates_at(finding, name)
            for finding in TestSet.join(cohorts[name], {}, policy.findings).findings
        )
    }


def _present(
    study: Study, ledger: Ledger, judged: Judgements, result: Promotion, terms: Terms
) -> None:
    """Write the dossiers, which give each model's version and standing, and attach the evidence."""
    paths, state, metrics = study.paths, ledger.state, study.metrics()
    shown = [
        *(paths.metrics, paths.comparisons),
        *(paths.validation / f"{cohort}.json" for cohort in study.config.cohorts),
        *sorted([*paths.gallery.glob("*.png"), *paths.plots.glob("*.png")]),
    ]
    files = {path.relative_to(paths.outputs).as_posix(): path for path in shown}
    roles = {name: cohort.role for name, cohort in study.config.cohorts.items()}
    # The ledger's last word on each, so that an idle run writes the same page.
    days = {entry.event.ref.weights: entry.time.date() for entry in ledger.entries}
    looks, dossiers = attempts_on(terms.films, state.judged), {}
    for own in judged.candidates:
        name, weights = own.model.name, own.ref.weights
        published = result.published[name]
        dossier = dossier_on(study, own, judged, state, published.number, days[weights], looks)
        write_dossier(dossier, path := paths.dossiers / f"{name}.html")
        dossiers[name] = dossier
        can_run = own.model.manifest.can_run
        audit = {"audit.csv": paths.audits / name / FIGURES_FILE} if can_run else {}
        own_metrics = metrics[metrics["model"] == name]
        published.log_results(own_metrics, [*_inputs(study, own)], commit_at(study.folder))
        published.attach_evidence(own.verdict, own_metrics, files | audit, roles)
        published.attach_dossier(path, own.verdict, in_brief(dossier))
    if len(dossiers) > 1:
        write_comparison(ComparisonPage(judged.ranking, dossiers), paths.comparison)


def _inputs(study: Study, own: Judgement) -> Iterator[CohortInput]:
    """Describe each cohort that a model was trained or tested on."""
    training = own.model.manifest.training
    for name, config in study.config.cohorts.items():
        is_trained_on, folder = (
            bool(training and name in training.cohorts),
            study.paths.cohorts / name,
        )
        if is_trained_on or config.role != "extra":
            yield CohortInput(
                name=name,
                id=cohort_id(folder),
                counts=IngestCounts.load(folder / COUNTS_FILE).kept,
                is_external=config.role == "external",
                is_trained_on=is_trained_on,
            )


def _fit_guard(study: Study, cohorts: Mapping[str, Cohort], own: Judgement) -> FilmGuard | None:
    """Fit an imported model's guard on the external films that it passed on."""
    size = own.model.manifest.size
    tested = [cohorts[name] for name in own.ref.cohorts if cohorts[name].has_films]
    sets = [load_films(study, cohort, size) for cohort in tested] if size else []
    rows = [(films, row) for films in sets for row in range(len(films.cohort.images))]
    return FilmGuard.fit(len(rows), lambda index: rows[index][0].pixels([rows[index][1]])[0])


def _worklists(study: Study, judged: Judgements) -> Iterator[str]:
    """List films to read again. That names films, so it stays out of git and MLflow."""
    paths, refused = study.paths, [own for own in judged.candidates if not own.ref.passed]
    for own in refused:
        for test_set in judged.test_sets:
            if test_set.name in own.verdict.cohorts:
                rows = worklist(test_set, own.model.name, study.config.gates.findings)
                write_worklist(rows, paths.worklists / own.model.name, test_set.name)
                keep_labels(test_set, own.model.name, rows, paths.worklists)
    if any((paths.worklists / own.model.name).is_dir() for own in refused):
        folder = paths.relative(paths.worklists)
        yield f"If the labels are in doubt, {folder}/ lists films for a radiologist to read again."


def _ungated_shortcuts(study: Study, judged: Sequence[Judgement]) -> Iterator[str]:
    """Name what the audit found and no check says: of a finding that is not gated, or if waived."""
    for own in (own for own in judged if own.model.manifest.can_run):
        figures = outside_the_gate(study.audit(own.model.name), own.verdict)
        for shortcut, findings in leanings(figures).items():
            yield f"Not gated: for {', '.join(findings)}, {own.model.name} leans on {shortcut}."


def _review_of(event: Event, judged: Judgements) -> Iterator[str]:
    ref, before = event.ref, judged.state
    verdicts = {own.ref.verdict: own.verdict for own in judged.incumbents}
    is_own = any(own.ref.bundle == ref.bundle for own in judged.candidates)
    if event.action == Action.CONFIRM and not is_own:
        yield f"{ref.title}, which the study no longer trains, was judged again and passed."
    elif event.action == Action.ROLLBACK and not is_own:
        yield f"{ref.title}, was rolled back elsewhere, and now is here too."
    elif event.action == Action.WITHDRAW:
        holders = {held.weights for held in (before.champion, before.challenger) if held}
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
    for own in judged.candidates:
        if own.ref.weights in judged.barred:
            yield f"{own.model.name} was rolled back, so these weights stay out."
    if challenger := state.challenger:
        is_twin = any(
            own.twin_of for own in judged.candidates if own.ref.bundle == challenger.bundle
        )
        yield (
            f"Challenger: {challenger.model}, version {version_of(ledger, challenger)}, "
            f"{'is like a model that was rolled back, so it ' * is_twin}"
            "waits for `cxrgate registry approve`."
        )
    if (champion := state.champion) is None:
        yield "No champion."
        return
    its_own = [
        own for own in (*judged.candidates, *judged.incumbents) if own.ref.bundle == champion.bundle
    ]
    if its_own and not any(own is its_own[0] for own in judged.candidates):
        # No row of the table shows what the verdict on this one left out.
        yield from (f"Of the champion: {caveat}" for caveat in its_own[0].verdict.caveats)
    yield (
        f"Champion: {champion.model}, version {version_of(ledger, champion)}, "
        f"as models:/{ledger.connection.name}@champion."
    )
    if its_own and not its_own[0].model.manifest.can_be_served:
        yield "That records the decision. A model of this kind cannot be served from there."
