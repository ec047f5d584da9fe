"""What the last stage makes of validation figures. In a trial, that is all that it does."""

import logging
from collections.abc import Iterator, Mapping

from cxrgate.errors import InputError
from cxrgate.gates.skill import Skill
from cxrgate.gates.verdict import Check, Outcome, StoredPolicy, Verdict
from cxrgate.gates.wording import Say
from cxrgate.metrics.validation import ValidationFigures
from cxrgate.registry.connection import Connection, connect, describe, explaining_failures
from cxrgate.registry.ledger import refuse_the_wrong_database
from cxrgate.registry.publication import ExportedModel
from cxrgate.registry.trials import log_development
from cxrgate.report.text import markdown_paragraph, markdown_table
from cxrgate.study import advice, development
from cxrgate.study.freshness import current_subject, current_validation, stale
from cxrgate.study.loading import StudyFolder, load_training_record
from cxrgate.study.trial import lasting_folder, trial_name

log = logging.getLogger(__name__)

NO_VALIDATION_FILMS = (
    "This was a trial, and a trial uses only validation films. No model has scores on any, so "
    "nothing was measured. `dvc repro` judges the models."
)


def conclude_trial(study: StudyFolder) -> None:
    """Show and log the figures on development films. The ledger and the registry stay shut."""
    figures = {}
    for name in study.config.model_names:
        if (own := current_validation(study, name)) is None:
            raise stale(f"{name} has not been run on the validation films")
        figures[name] = own
    _log_if_possible(study, figures)
    table, notes = development.as_table(figures), list(_notes_on_a_trial(study, figures))
    text = [markdown_table(table.headings, table.rows), *map(markdown_paragraph, notes)]
    study.paths.summary.write_text("\n\n".join(text) + "\n", encoding="utf-8")
    for part in ("", table, "", *notes):
        log.info(part)


def log_figures(
    study: StudyFolder, connection: Connection, figures: Mapping[str, ValidationFigures]
) -> None:
    for name, own in figures.items():
        flat = {
            f"{group}_{key}": value
            for group, values in development.headlines(study, name).items()
            for key, value in values.items()
        }
        if flat:
            bundle, record = study.paths.bundles / name, load_training_record(study, name)
            model = ExportedModel.at(name, bundle, record)
            log_development(
                connection, model, flat, trial=trial_name(), has_no_skill=own.has_no_skill
            )


def verdict_of_no_skill(study: StudyFolder, name: str, figures: ValidationFigures) -> Verdict:
    assert figures.auc is not None
    policy, subject = study.config.gates, current_subject(study, name)
    check = Check(
        gate=Skill.name,
        finding=None,
        cohort=None,
        outcome=Outcome.FAIL,
        why=Say.NO_SKILL_ON_VALIDATION(auc=f"{figures.auc:.3f}", patients=figures.patients),
    )
    return Verdict(
        verdict=Outcome.FAIL,
        checks=[check],
        skipped={},
        policy=StoredPolicy(**policy.settings),
        subject=subject,
        basis=policy.basis(subject),
    )


def next_steps(
    study: StudyFolder,
    figures: Mapping[str, ValidationFigures],
    shortcuts: Mapping[str, list[str | None]],
) -> tuple[list[str], list[str]]:
    """Say what went wrong on validation films, and give the trials that could mend a refusal."""
    notes = list(development.warnings_of_repair(study, list(figures)))
    changes = {name: advice.repair_for(study, name, own) for name, own in shortcuts.items()}
    for name, own in figures.items():
        if own.has_no_skill:
            notes.append(advice.causes_of_no_skill(study, name, own))
            changes[name] = advice.longer_training(study, name)
    return notes, advice.how_to_try(study, changes)


def _notes_on_a_trial(
    study: StudyFolder, figures: Mapping[str, ValidationFigures]
) -> Iterator[str]:
    if not (patients := max(own.patients for own in figures.values())):
        yield NO_VALIDATION_FILMS
        return
    yield (
        f"This was a trial, on {patients:,} validation patients. It scored no test or external "
        "film, and spent no look."
    )
    shortcuts = {
        name: [leaning.column for leaning in development.leanings_of(own) if leaning.blocks]
        for name, own in figures.items()
    }
    notes, trials = next_steps(study, figures, shortcuts)
    yield from (*notes, *trials, *advice.how_to_choose(trial_name()))
    yield from filter(None, [study.config.notice])


def _log_if_possible(study: StudyFolder, figures: Mapping[str, ValidationFigures]) -> None:
    """DVC would drop a trial whose last stage fails, and MLflow is not worth that."""
    home = lasting_folder(study.folder)
    try:
        with explaining_failures():
            refuse_the_wrong_database(study.name, home)
            log_figures(study, connect(study.name, home), figures)
    except InputError as error:
        log.warning(f"Warning: this trial is not in MLflow: {describe(error)}")
