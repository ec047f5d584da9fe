"""Several real processes on one search, through a journal file and through PostgreSQL."""

import os
import signal
import time
from multiprocessing import get_context

import psycopg
import pytest

from cxrgate.errors import InputError
from cxrgate.models.recipe import Recipe, Tuning
from cxrgate.training.records import Point
from cxrgate.training.tuning import URL_VARIABLE, open_search, open_storage, search

pytestmark = pytest.mark.processes

TUNING = Tuning(trials=8, epochs=1, search={"learning_rate": {"low": 1e-5, "high": 1}})


@pytest.fixture(scope="module")
def database(postgres):
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE DATABASE tuning")
    return f"{postgres.rpartition('/')[0]}/tuning"


@pytest.fixture(params=["journal", "postgresql"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "postgresql":
        monkeypatch.setenv(URL_VARIABLE, request.getfixturevalue("database"))
    return tmp_path


def work(folder, *, name="", dies_at=None, company=1):
    def objective(number, settings, _):
        (folder / f"ran{name}-{number}-{os.getpid()}").touch()
        if number == dies_at:
            os.kill(os.getpid(), signal.SIGKILL)
        while len(list(folder.glob("ran*"))) < company:
            time.sleep(0.01)
        return -abs(settings["learning_rate"] - 0.01)

    study = open_search(open_storage(folder / "search.journal"), folder.name + name)
    return search(study, TUNING, Recipe(epochs=1), objective, metric="auc", seed=0)


def in_processes(count, folder, **options):
    fork = get_context("fork")
    workers = [fork.Process(target=work, args=[folder], kwargs=options) for _ in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return [worker.exitcode for worker in workers]


def trials_run(folder):
    return sorted(int(path.name.split("-")[1]) for path in folder.glob("ran-*"))


def test_workers_share_the_trials_and_repeat_none(folder):
    assert in_processes(3, folder, company=3) == [0, 0, 0]
    trials = work(folder).trials
    assert trials_run(folder) == [trial.number for trial in trials] == list(range(8))
    assert len({trial.settings["learning_rate"] for trial in trials}) == 8


def test_a_killed_search_keeps_its_finished_trials_and_ends_as_a_whole_one_does(folder):
    assert in_processes(1, folder, dies_at=3) == [-signal.SIGKILL]
    untimed = {"trials": {"__all__": {"started", "ended"}}}
    resumed, whole = work(folder), work(folder, name="whole")
    assert resumed.model_dump(exclude=untimed) == whole.model_dump(exclude=untimed)
    assert trials_run(folder) == [0, 1, 2, 3, 3, 4, 5, 6, 7]


def test_a_worker_that_was_taken_for_dead_gives_up_its_trial_and_goes_on(folder, monkeypatch):
    def stall(number, settings, report):
        # Meanwhile an impatient worker on another machine finishes the search.
        monkeypatch.setattr("socket.gethostname", lambda: "another machine")
        monkeypatch.setattr("cxrgate.training.tuning.SECONDS_OF_SILENCE", 0)
        work(folder)
        report(Point(step=1, figures={}))

    study = open_search(open_storage(folder / "search.journal"), folder.name)
    record = search(study, TUNING, Recipe(epochs=1), stall, metric="auc", seed=0)
    assert trials_run(folder) == [trial.number for trial in record.trials] == list(range(8))


def test_a_wrong_database_gets_a_message_without_its_password(database, tmp_path, monkeypatch):
    monkeypatch.setenv(URL_VARIABLE, database.replace("@", ":hunter2@") + "_typo")
    with pytest.raises(InputError, match='"tuning_typo" does not exist') as refusal:
        work(tmp_path)
    assert "hunter2" not in str(refusal.value)


def test_half_a_line_at_the_journals_end_loses_no_trial(tmp_path):
    whole = work(tmp_path)
    with (tmp_path / "search.journal").open("a") as journal:
        journal.write('{"op_code": 4, "work')
    assert work(tmp_path) == work(tmp_path) == whole
