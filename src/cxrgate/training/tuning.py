"""Search a recipe's settings with Optuna, on validation data only."""

import math
import sys
from collections.abc import Callable, Sequence

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import TrialState

from cxrgate.cohorts.films import Films
from cxrgate.config.models import ModelConfig, Recipe, Tuning
from cxrgate.errors import InputError
from cxrgate.training.fit import fit
from cxrgate.training.records import Point, Trial, TrialOutcome, TuningRecord, with_recipe

# Optuna's defaults, 10 and 5, would leave a short search wholly random and never pruned.
TRIALS_BEFORE_MODELLING = 2

type Objective = Callable[[int, dict[str, float], Callable[[Point], None]], float]
"""Takes a trial's number, its settings and a listener for its curves, and returns its value."""


def tune(
    config: ModelConfig, development: Films, findings: Sequence[str], *, seed: int, title: str
) -> TuningRecord:
    tuning = config.tuning
    if tuning is None or not tuning.trials:
        return TuningRecord(trials=[])

    def train(number: int, settings: dict[str, float], report: Callable[[Point], None]) -> float:
        short = with_recipe(
            config, epochs=tuning.epochs, steps=None, validations=tuning.validations, **settings
        )
        trial_title = f"{title}, trial {number}"
        return fit(short, development, findings, seed=seed, title=trial_title, report=report).value

    metric = f"validation/{config.selection_metric}"
    record = search(tuning, config.recipe, train, metric=metric, seed=seed)
    if record.winner is None:
        raise InputError(
            f"Every tuning trial of {title} diverged.\n"
            f"Lower models.{title}.tuning.search.learning_rate in params.yaml."
        )
    return record


def search(
    tuning: Tuning, recipe: Recipe, objective: Objective, *, metric: str, seed: int
) -> TuningRecord:
    """Try the recipe as written, if it lies in the ranges, and then what TPE proposes."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=TRIALS_BEFORE_MODELLING, seed=seed),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=TRIALS_BEFORE_MODELLING),
    )
    study.enqueue_trial(
        {
            name: getattr(recipe, name)
            for name, span in tuning.search.items()
            if span.low <= getattr(recipe, name) <= span.high
        }
    )
    space: dict[str, BaseDistribution] = {
        name: FloatDistribution(span.low, span.high, log=True)
        for name, span in tuning.search.items()
    }
    trials = [
        _run_trial(study, study.ask(space), objective, metric, tuning.validations)
        for _ in range(tuning.trials)
    ]
    return TuningRecord(trials=trials)


def _run_trial(
    study: optuna.Study, trial: optuna.Trial, objective: Objective, metric: str, validations: int
) -> Trial:
    curves: list[Point] = []

    def report(point: Point) -> None:
        curves.append(point)
        if metric in point.figures:
            trial.report(point.figures[metric], point.step)
            # Pruning at the last validation would save nothing and lose the result.
            has_work_left = sum(metric in seen.figures for seen in curves) < validations
            if has_work_left and trial.should_prune():
                raise optuna.TrialPruned

    value = None
    outcome: TrialOutcome
    try:
        value, outcome = objective(trial.number, trial.params, report), "complete"
        study.tell(trial, value)
    except optuna.TrialPruned:
        outcome = "pruned"
        study.tell(trial, state=TrialState.PRUNED)
    except FloatingPointError:
        outcome = "diverged"
        # TPE ignores a failed trial, and would keep coming back to where nothing is known.
        study.tell(trial, -math.inf)
    settings = ", ".join(f"{name} {setting:.3g}" for name, setting in trial.params.items())
    print(f"Trial {trial.number} ({settings}): {outcome}", file=sys.stderr, flush=True)
    return Trial(
        number=trial.number, settings=trial.params, outcome=outcome, value=value, curves=curves
    )
