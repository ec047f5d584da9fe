"""The stage that runs last, every time: DVC cannot know what MLflow has lost."""

from pathlib import Path
from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.cli.stages.context import load_study

if TYPE_CHECKING:
    from cxrgate.config.study import Study
    from cxrgate.registry.candidates import Candidate
    from cxrgate.registry.promotion import Promotion


def promote() -> None:
    """Publish every candidate, settle the champion, and print the verdicts."""
    from cxrgate.dossier.summary import Summary
    from cxrgate.registry import promotion
    from cxrgate.registry.connection import connect, explaining_failures

    study = load_study()
    candidates = [_load_candidate(study, model) for model in study.models]
    with explaining_failures():
        result = promotion.promote(connect(study.name), candidates)

    notes = [_announcement(study.name, result), f"Every check is in {layout.VERDICTS}/."]
    summary = Summary(
        {candidate.name: candidate.verdict for candidate in candidates},
        result.versions,
        [*notes, study.notice] if study.notice else notes,
    )
    layout.SUMMARY.write_text(summary.markdown(), encoding="utf-8")
    summary.print()


def _load_candidate(study: "Study", model: str) -> "Candidate":
    from cxrgate.errors import InputError
    from cxrgate.gates.verdict import Verdict
    from cxrgate.registry.candidates import Candidate
    from cxrgate.tables import load_metrics
    from cxrgate.training.records import RECORD_FILE, TrainingRecord

    verdict = Verdict.load(layout.VERDICTS / f"{model}.json")
    if verdict.policy != study.gates:
        raise InputError(f"The verdict on {model} predates today's gates. Run `dvc repro`.")
    attachments: dict[Path, str | None] = {layout.METRICS: None, layout.COMPARISONS: None}
    for folder in (layout.GALLERY, layout.PLOTS):
        attachments |= dict.fromkeys(sorted(folder.glob("*.png")), folder.name)
    attachments |= {
        layout.VALIDATION_REPORTS / f"{cohort}.json": "validation" for cohort in study.cohorts
    }
    metrics = load_metrics(layout.METRICS)
    return Candidate(
        model,
        layout.BUNDLES / model,
        TrainingRecord.load(layout.TRAINING / model / RECORD_FILE),
        verdict,
        metrics[metrics["model"] == model],
        attachments,
    )


def _announcement(name: str, result: "Promotion") -> str:
    for model, version in result.versions.items():
        if version == result.champion:
            return f"Champion: {model}, version {version}, as models:/{name}@champion."
    if result.champion:
        return f"No candidate passed, so version {result.champion} stays champion."
    if result.previous:
        return f"No champion: version {result.previous} no longer passes, and has lost the alias."
    return "No champion: no candidate passed."
