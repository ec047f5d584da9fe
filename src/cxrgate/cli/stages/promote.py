"""The stage that runs last, every time: DVC cannot know what MLflow holds, or has lost."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.cli.stages.context import load_study
from cxrgate.cli.stages.evidence import load_evidence, load_gate_verdict
from cxrgate.cli.stages.rivals import score_rivals

if TYPE_CHECKING:
    from cxrgate.config.study import StudyConfig
    from cxrgate.gates.verdict import Verdict
    from cxrgate.registry.candidates import Candidate
    from cxrgate.registry.entries import RegistryState
    from cxrgate.registry.ledger import Ledger
    from cxrgate.registry.promotion import Promotion


def promote() -> None:
    """Compare with the champion, write the dossiers, publish, and print the verdicts."""
    from cxrgate.registry import aliases, promotion
    from cxrgate.registry.connection import connect, explaining_failures
    from cxrgate.registry.ledger import Ledger
    from cxrgate.render.dossier.page import write_dossier
    from cxrgate.render.summary import Summary

    # If this run fails, an earlier run's pass must not be taken for its result.
    layout.SUMMARY.unlink(missing_ok=True)
    for folder in (layout.VERDICTS, layout.DOSSIERS):
        shutil.rmtree(folder, ignore_errors=True)
    study = load_study()
    verdicts = {model: load_gate_verdict(study, model) for model in study.models}

    with explaining_failures():
        ledger = Ledger(connect(study.name))
        state = ledger.state()
        strays = list(aliases.discrepancies(ledger, state))
        verdicts = _compared_with_champions(study, ledger, state, verdicts)
        candidates = [_candidate(study, model, verdict) for model, verdict in verdicts.items()]
        for candidate in candidates:
            promotion.record_judgement(ledger, candidate.contender)
        looks = ledger.state().looks
        for model, verdict in verdicts.items():
            verdict.save(layout.VERDICTS / f"{model}.json")
            write_dossier(study, model, verdict, looks, layout.DOSSIERS / f"{model}.html")
        result = promotion.promote(ledger, candidates, judged_on=state)
        remaining = list(aliases.discrepancies(ledger, result.state))
        notes = [
            *_announcements(ledger, candidates, result),
            *_audit_flags(study),
            *(f"Mended: {stray}" for stray in strays if stray not in remaining),
            *remaining,
            f"Every check is in the dossiers, in {layout.DOSSIERS}/.",
            *filter(None, [study.notice]),
        ]
    summary = Summary(verdicts, result.versions, notes)
    layout.SUMMARY.write_text(summary.markdown(), encoding="utf-8")
    summary.print()


def _compared_with_champions(
    study: "StudyConfig", ledger: "Ledger", state: "RegistryState", verdicts: dict[str, "Verdict"]
) -> dict[str, "Verdict"]:
    from cxrgate.gates.judge import judge_against_baselines

    if study.gates.noninferiority_margin is None:
        return verdicts
    baselines = score_rivals(study, ledger, state)
    compared = {}
    for model, verdict in verdicts.items():
        own = verdict.subject["bundle"]
        reigns = own in baselines and baselines[own].reigns
        others = (
            [] if reigns else [baseline for bundle, baseline in baselines.items() if bundle != own]
        )
        compared[model] = judge_against_baselines(
            verdict,
            replace(load_evidence(study, model), baselines=others),
            if_none="it is the champion" if reigns else "there is no champion",
        )
    return compared


def _candidate(study: "StudyConfig", model: str, verdict: "Verdict") -> "Candidate":
    from cxrgate.audit.figures import FIGURES_FILE
    from cxrgate.io.tables import load_metrics
    from cxrgate.registry.candidates import Candidate
    from cxrgate.training.records import RECORD_FILE, TrainingRecord

    shown = [
        *(layout.METRICS, layout.COMPARISONS),
        *(layout.VALIDATION_REPORTS / f"{cohort}.json" for cohort in study.cohorts),
        *sorted([*layout.GALLERY.glob("*.png"), *layout.PLOTS.glob("*.png")]),
    ]
    attachments = {path.relative_to(layout.OUTPUTS).as_posix(): path for path in shown}
    attachments["dossier.html"] = layout.DOSSIERS / f"{model}.html"
    attachments["audit.csv"] = layout.AUDITS / model / FIGURES_FILE
    metrics = load_metrics(layout.METRICS)
    training = TrainingRecord.load(layout.TRAINING / model / RECORD_FILE)
    own_metrics = metrics[metrics["model"] == model]
    return Candidate(model, layout.BUNDLES / model, training, verdict, own_metrics, attachments)


def _audit_flags(study: "StudyConfig") -> Iterator[str]:
    from cxrgate.audit.figures import FIGURES, FIGURES_FILE
    from cxrgate.io.tables import load_metrics
    from cxrgate.render.audit_table import flagged_findings

    for model in study.models:
        if flagged := flagged_findings(load_metrics(layout.AUDITS / model / FIGURES_FILE, FIGURES)):
            yield f"The shortcut audit flags {model}, for {', '.join(flagged)}."


def _announcements(
    ledger: "Ledger", candidates: list["Candidate"], result: "Promotion"
) -> Iterator[str]:
    from cxrgate.registry.aliases import version_of
    from cxrgate.registry.entries import Action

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
            f"Challenger: {challenger.model}, version {version_of(ledger, challenger)}, "
            "waits for `cxrgate registry approve`."
        )
    if champion := state.champion:
        yield (
            f"Champion: {champion.model}, version {version_of(ledger, champion)}, "
            f"as models:/{ledger.connection.name}@champion."
        )
    else:
        yield "No champion."
