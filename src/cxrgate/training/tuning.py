"""Search a recipe's settings with Optuna, on validation data only."""

import math
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import optuna
import psutil
from filelock import FileLock
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileSymlinkLock
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from cxrgate.datasets.pixels import ImageDataset
from cxrgate.errors import InputError
from cxrgate.models.config import ModelConfig
from cxrgate.models.recipe import Recipe, Tuning
from cxrgate.runtime.progress import log
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from cxrgate.training.records import Point, Trial, TrialOutcome, TuningRecord

URL_VARIABLE = "CXRGATE_OPTUNA_URL"
# A worker on another machine sends a heartbeat at each point of its curves, forty times a trial.
SECONDS_OF_SILENCE = 3600
SECONDS_BETWEEN_LOOKS = 1
WAITING = "Waiting for other workers' trials. One that is silent for an hour is run again here."


def open_storage(journal: Path) -> BaseStorage:
    """Open the database that the environment names, or else a journal file.

    The environment keeps the database's password out of git.
    """
    journal.parent.mkdir(parents=True, exist_ok=True)
    if url := os.environ.get(URL_VARIABLE):
        # Two workers that create Optuna's tables at once both crash.
        with FileLock(journal.with_suffix(".lock")):
            return _open_database(url)
    lock = JournalFileSymlinkLock(str(journal))
    backend = JournalFileBackend(str(journal), lock)
    lock.acquire()
    try:
        # A full disk can leave half a line, which would spoil the next one too.
        os.truncate(journal, journal.read_bytes().rfind(b"\n") + 1)
    finally:
        lock.release()
    return JournalStorage(backend)


def _open_database(url: str) -> RDBStorage:
    try:
        return RDBStorage(url)
    except (ImportError, RuntimeError, SQLAlchemyError) as error:
        raise InputError(
            f"The database in {URL_VARIABLE} cannot be used: {str(error).splitlines()[0]}\n"
            "Give postgresql://USER:PASSWORD@HOST/NAME, of a database that holds nothing else, "
            "and install cxrgate[team]."
        ) from error


def claim_trials(study: optuna.Study, wanted: int) -> Iterator[tuple[int, optuna.Trial]]:
    """Yield trials, with their numbers, until all workers together have finished `wanted`.

    A trial whose worker has died is run again under its own number.
    """
    has_said_so = False
    while True:
        _requeue_abandoned(study)
        trials = study.get_trials(deepcopy=False)
        is_queued = any(trial.state == TrialState.WAITING for trial in trials)
        if is_queued or sum(not _is_repeat(trial) for trial in trials) < wanted:
            trial = study.ask()
            if (number := _number_of(study, trial)) < wanted:
                record_heartbeat(trial)
                yield number, trial
            else:
                # Another worker took the last one at the same moment.
                study.tell(trial, state=TrialState.FAIL)
        elif any(trial.state == TrialState.RUNNING for trial in trials):
            if not has_said_so:
                has_said_so = True
                log.info(WAITING)
            time.sleep(SECONDS_BETWEEN_LOOKS)
        else:
            return


def record_heartbeat(trial: optuna.Trial) -> None:
    born = psutil.Process().create_time()
    trial.set_user_attr("worker", [socket.gethostname(), os.getpid(), born, time.time()])


def finished_trials(study: optuna.Study) -> list[Trial]:
    finished = study.get_trials(states=(TrialState.COMPLETE, TrialState.PRUNED))
    records = (Trial.model_validate_json(trial.user_attrs["record"]) for trial in finished)
    return sorted(records, key=lambda trial: trial.number)


def _is_repeat(trial: FrozenTrial | optuna.Trial) -> bool:
    return "repeats" in trial.user_attrs


def _number_of(study: optuna.Study, trial: FrozenTrial | optuna.Trial) -> int:
    earlier = study.get_trials(deepcopy=False)[: trial.number]
    return trial.user_attrs.get("repeats", trial.number - sum(map(_is_repeat, earlier)))


def _requeue_abandoned(study: optuna.Study) -> None:
    for trial in filter(_is_abandoned, study.get_trials(states=[TrialState.RUNNING])):
        # Of several workers that notice, only one can fail it.
        with suppress(ValueError, UpdateFinishedTrialError):
            study.tell(trial.number, state=TrialState.FAIL)
            study.enqueue_trial(trial.params, {"repeats": _number_of(study, trial)})


def _is_abandoned(trial: FrozenTrial) -> bool:
    started = trial.datetime_start.timestamp() if trial.datetime_start else time.time()
    host, process_id, born, seen = trial.user_attrs.get("worker", [None, 0, 0, started])
    if host != socket.gethostname():
        return time.time() - seen > SECONDS_OF_SILENCE
    try:
        process = psutil.Process(process_id)
        # The number may have passed to another process since.
        return process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - born) > 2
    except psutil.NoSuchProcess:
        return True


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
    """Run a model's tuning trials, each a short training, and return their record."""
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
        record_heartbeat(trial)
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
