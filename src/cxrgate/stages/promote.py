"""Compare with the champion, write the dossiers, publish, and give the verdicts.

It runs last, every time: DVC cannot know what MLflow holds, or has lost.
"""

import logging
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace

from cxrgate.audit.figures import FIGURES_FILE
from cxrgate.cohorts.counts import COUNTS_FILE, Flow, IngestCounts, ValidationReport
from cxrgate.gates.judge import judge
from cxrgate.gates.verdict import Verdict
from cxrgate.io.tables import (
    INTERNAL,
    SUBGROUPS,
    load_metrics,
)
from cxrgate.registry import aliases, promotion
from cxrgate.registry.candidates import Candidate
from cxrgate.registry.entries import Action, RegistryState
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.promotion import Promotion
from cxrgate.render.audit_table import flagged_findings
from cxrgate.render.dossier.page import Dossier, write_dossier
from cxrgate.render.summary import Summary
from cxrgate.study.api import Study
from cxrgate.study.baselines import score_baselines
from cxrgate.study.evidence import load_evidence
from cxrgate.study.freshness import load_gate_verdict
from cxrgate.study.registry import open_ledger
from cxrgate.training.records import RECORD_FILE, TrainingRecord

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    paths = study.paths
    # If this run fails, an earlier run's pass must not be taken for its result.
    paths.summary.unlink(missing_ok=True)
    for folder in (paths.verdicts, paths.dossiers):
        shutil.rmtree(folder, ignore_errors=True)
    verdicts = {model: load_gate_verdict(study, model) for model in study.config.model_names}

    with open_ledger(study) as ledger:
        state = ledger.state()
        strays = list(aliases.discrepancies(ledger, state))
        verdicts = _compared_with_champions(study, ledger, state, verdicts)
        candidates = [_candidate(study, model, verdict) for model, verdict in verdicts.items()]
        for candidate in candidates:
            promotion.record_judgement(ledger, candidate.contender)
        looks = ledger.state().looks
        for candidate in candidates:
            candidate.verdict.save(paths.verdicts / f"{candidate.name}.json")
            write_dossier(_dossier(study, candidate, looks), candidate.attachments["dossier.html"])
        result = promotion.promote(ledger, candidates, judged_on=state)
        remaining = list(aliases.discrepancies(ledger, result.state))
        notes = [
            *_announcements(ledger, candidates, result),
            *_audit_flags(study),
            *(f"Mended: {stray}" for stray in strays if stray not in remaining),
            *remaining,
            f"Every check is in the dossiers, in {paths.relative(paths.dossiers)}/.",
            *filter(None, [study.config.notice]),
        ]
    summary = Summary(verdicts, result.versions, notes)
    paths.summary.write_text(summary.markdown(), encoding="utf-8")
    for part in summary.printout():
        log.info(part)


def _compared_with_champions(
    study: Study, ledger: Ledger, state: RegistryState, verdicts: dict[str, Verdict]
) -> dict[str, Verdict]:
    policy = study.config.gates
    if not any(gate.needs_registry and gate.is_on for gate in policy.gates):
        return verdicts
    baselines = score_baselines(study, ledger, state)
    compared = {}
    for model, verdict in verdicts.items():
        own, evidence = verdict.subject["bundle"], load_evidence(study, model)
        if own in baselines and baselines[own].is_champion:
            evidence = replace(evidence, if_no_baseline="it is the champion")
        else:
            others = [baseline for bundle, baseline in baselines.items() if bundle != own]
            evidence = replace(evidence, baselines=others)
        compared[model] = judge(evidence, policy, subject=verdict.subject)
    return compared


def _candidate(study: Study, model: str, verdict: Verdict) -> Candidate:
    paths, metrics = study.paths, study.metrics()
    shown = [
        *(paths.metrics, paths.comparisons),
        *(paths.validation / f"{cohort}.json" for cohort in study.config.cohorts),
        *sorted([*paths.gallery.glob("*.png"), *paths.plots.glob("*.png")]),
    ]
    attachments = {path.relative_to(paths.outputs).as_posix(): path for path in shown}
    attachments["dossier.html"] = paths.dossiers / f"{model}.html"
    attachments["audit.csv"] = paths.audits / model / FIGURES_FILE
    training = TrainingRecord.load(paths.training / model / RECORD_FILE)
    own_metrics = metrics[metrics["model"] == model]
    return Candidate(model, paths.bundles / model, training, verdict, own_metrics, attachments)


def _dossier(study: Study, candidate: Candidate, looks: Mapping[str, int]) -> Dossier:
    paths, cohorts = study.paths, study.config.cohorts
    subgroups = load_metrics(paths.subgroups, SUBGROUPS)
    return Dossier(
        study=study.name,
        model=candidate.name,
        notice=study.config.notice,
        model_card=study.config.model_card,
        verdict=candidate.verdict,
        looks=looks,
        manifest=candidate.manifest,
        training=candidate.training,
        roles={cohort: config.role for cohort, config in cohorts.items()},
        counts={one: IngestCounts.load(paths.cohorts / one / COUNTS_FILE) for one in cohorts},
        validation={
            one: ValidationReport.load(paths.validation / f"{one}.json") for one in cohorts
        },
        flow=Flow.load(paths.flow),
        # External cohorts first: they are what the verdict rests on.
        test_cohorts=[*study.config.external_cohorts, INTERNAL],
        metrics=candidate.metrics,
        subgroups=subgroups[subgroups["model"] == candidate.name],
        audit_figures=study.audit(candidate.name),
        gallery=paths.gallery / candidate.name,
        plots=paths.plots,
    )


def _audit_flags(study: Study) -> Iterator[str]:
    for model in study.config.model_names:
        if flagged := flagged_findings(study.audit(model)):
            yield f"The shortcut audit flags {model}, for {', '.join(flagged)}."


def _announcements(ledger: Ledger, candidates: list[Candidate], result: Promotion) -> Iterator[str]:
    state = result.state
    if result.was_overtaken:
        yield "Another run changed the registry first. Run `dvc repro` again to compare with it."
    for event in result.events:
        if event.action == Action.WITHDRAW:
            leaver = event.contender
            yield f"{leaver.model}, weights {leaver.weights[:12]}, has lost the alias."
    for candidate in candidates:
        if candidate.manifest.weights_sha256 in state.barred_weights:
            yield f"{candidate.name} was rolled back, so these weights stay out."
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
    else:
        yield "No champion."
