"""Search a recipe's settings with Optuna, on validation data only."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage
from optuna.trial import TrialState

from cxrgate.cohorts.dataset import ImageDataset
from cxrgate.config.recipe import Recipe, Tuning
from cxrgate.errors import InputError
from cxrgate.models.config import ModelConfig
from cxrgate.runtime.progress import log
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from cxrgate.training.records import Point, Trial, TrialOutcome, TuningRecord
from cxrgate.training.trials import claim_trials, finished_trials, show_life

# Optuna's defaults, 10 and 5, would leave a short search wholly random and never pruned.
TRIALS_BEFORE_MODELLING = 2
STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    # TPE ignores a failed trial, and would keep coming back to where nothing is known.
    "diverged": TrialState.COMPLETE,
}

type Objective = Callable[[int, dict[str, float], Callable[[Point], None]], float]
"""Takes a trial's number, its settings and a listener for its curves, and returns its value."""


def open_search(storage: BaseStorage | None = None, name: str | None = None) -> optuna.Study:
    return optuna.create_study(
        storage=storage,
        study_name=name,
        load_if_exists=True,
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=TRIALS_BEFORE_MODELLING),
    )


def tune(
    study: optuna.Study,
    config: ModelConfig,
    development: ImageDataset,
    findings: Sequence[str],
    seed: int,
    run: Run,
) -> TuningRecord:
    if (tuning := config.tuning) is None:
        return TuningRecord(trials=[])

    def train(number: int, settings: dict[str, float], report: Callable[[Point], None]) -> float:
        length = {"epochs": tuning.epochs, "steps": None, "validations": tuning.validations}
        trial = replace(run, title=f"{run.title}, trial {number}", report=report)
        return fit(
            config.with_recipe(**length, **settings), development, findings, seed, trial
        ).value

    metric = f"validation/{config.network.selection_metric}"
    record = search(study, tuning, config.recipe, train, metric=metric, seed=seed)
    if record.trials and record.winner is None:
        raise InputError(
            f"Every tuning trial of {run.title} diverged.\n"
            f"Lower models.{run.title}.tuning.search.learning_rate in params.yaml."
        )
    return record


def search(
    study: optuna.Study,
    tuning: Tuning,
    recipe: Recipe,
    objective: Objective,
    *,
    metric: str,
    seed: int,
) -> TuningRecord:
    """Try the recipe as written, if it lies in the ranges, and then what TPE proposes."""
    for number, trial in claim_trials(study, tuning.trials):
        # Seeded by the trial, so that workers propose different settings, and a rerun the same.
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=TRIALS_BEFORE_MODELLING, seed=seed * tuning.trials + number
        )
        settings: dict[str, float] = {}
        for name, span in tuning.search.items():
            written = getattr(recipe, name)
            is_kept = number == 0 and span.low <= written <= span.high
            low, high = (written, written) if is_kept else (span.low, span.high)
            settings[name] = trial.suggest_float(name, low, high, log=True)

        run, started = partial(objective, number, settings), datetime.now(UTC)
        try:
            outcome, value, curves = _run_trial(trial, run, metric, tuning.validations)
            record = Trial(
                number=number,
                settings=settings,
                outcome=outcome,
                value=value,
                curves=curves,
                started=started,
                ended=datetime.now(UTC),
            )
            trial.set_user_attr("record", record.model_dump_json())
        except UpdateFinishedTrialError:
            log.warning(f"Trial {number} was silent too long, and another worker has it")
            continue
        study.tell(trial, -math.inf if outcome == "diverged" else value, STATES[outcome])
        shown = ", ".join(f"{name} {setting:.3g}" for name, setting in settings.items())
        log.info(f"Trial {number} ({shown}): {outcome}")
    return TuningRecord(trials=finished_trials(study))


def _run_trial(
    trial: optuna.Trial,
    run: Callable[[Callable[[Point], None]], float],
    metric: str,
    validations: int,
) -> tuple[TrialOutcome, float | None, list[Point]]:
    curves: list[Point] = []

    def report(point: Point) -> None:
        curves.append(point)
        show_life(trial)
        if metric in point.figures:
            trial.report(point.figures[metric], point.step)
            # Pruning at the last validation would save nothing and lose the result.
            has_work_left = sum(metric in seen.figures for seen in curves) < validations
            if has_work_left and trial.should_prune():
                raise optuna.TrialPruned

    try:
        return "complete", run(report), curves
    except optuna.TrialPruned:
        return "pruned", None, curves
    except FloatingPointError:
        return "diverged", None, curves
