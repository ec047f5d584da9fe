"""The trials of one search, in a storage that outlives a worker and that several may share."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import optuna
import psutil
from filelock import FileLock
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileSymlinkLock
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from cxrgate.errors import InputError
from cxrgate.runtime.progress import log
from cxrgate.training.records import Trial

URL_VARIABLE = "CXRGATE_OPTUNA_URL"
# A worker on another machine shows life at each point of its curves, forty times a trial.
SECONDS_OF_SILENCE = 3600
SECONDS_BETWEEN_LOOKS = 1
WAITING = "Waiting for other workers' trials. One that is silent for an hour is run again here."


def open_storage(journal: Path) -> BaseStorage:
    """Use the team's database if the environment names one, which keeps its password out of git."""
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
        _requeue_the_dead(study)
        trials = study.get_trials(deepcopy=False)
        is_queued = any(trial.state == TrialState.WAITING for trial in trials)
        if is_queued or sum(not _is_repeat(trial) for trial in trials) < wanted:
            trial = study.ask()
            if (number := _number_of(study, trial)) < wanted:
                show_life(trial)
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


def show_life(trial: optuna.Trial) -> None:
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


def _requeue_the_dead(study: optuna.Study) -> None:
    for trial in filter(_is_dead, study.get_trials(states=[TrialState.RUNNING])):
        # Of several workers that notice, only one can fail it.
        with suppress(ValueError, UpdateFinishedTrialError):
            study.tell(trial.number, state=TrialState.FAIL)
            study.enqueue_trial(trial.params, {"repeats": _number_of(study, trial)})


def _is_dead(trial: FrozenTrial) -> bool:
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
