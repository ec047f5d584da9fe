"""Races, kills and dead servers."""

import itertools
import multiprocessing
import os
import signal
import socket
import sys
from pathlib import Path

import mlflow
import pytest
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.store.artifact.mlflow_artifacts_repo import MlflowArtifactsRepository

from cxrgate.errors import InputError
from cxrgate.registry.connection import connect, explaining_failures
from cxrgate.registry.runs import LiveRun, RunInfo
from cxrgate.training.records import Point
from tests.registry.support import (
    LINEAGE,
    candidate,
    holder_of,
    open_ledger,
    problems,
    run_promotion,
    versions_in,
)
from tests.support import free_port

pytestmark = pytest.mark.processes

WRITES = ("create_", "log_", "set_", "delete_")

# A server process that has imported everything once, and has opened no database.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["tests.registry.support", "mlflow.store.tracking.sqlalchemy_store"]
)


def in_processes(work, *arguments):
    environment = {key: value for key, value in os.environ.items() if key.startswith("MLFLOW")}
    processes = [PROCESSES.Process(target=run, args=(environment, work, own)) for own in arguments]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def run(environment, work, arguments):
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ.update(environment)
    work(*arguments)


def race(model, name, barrier):
    result = run_promotion(model, name=name, before_publishing=lambda: barrier.wait(120))
    sys.exit(0 if result.events else 7)


@pytest.mark.parametrize("distinct", [8, 1])
def test_eight_promotions_at_once_have_one_winner(either_backend, distinct):
    name, barrier = f"race-{distinct}", PROCESSES.Barrier(8)
    candidates = [candidate(f"model{number}") for number in range(distinct)] * (8 // distinct)
    exits = in_processes(race, *((model, name, barrier) for model in candidates))
    assert sorted(exits) == [0] + [7] * 7

    ledger = open_ledger(name)
    winner = candidates[exits.index(0)].name
    assert holder_of("champion", name) == ledger.state.champion.model == winner
    actions = sorted(entry.event.action for entry in ledger.entries)
    assert actions == ["judge"] * distinct + ["promote"]
    assert versions_in(name) == [(f"model{number}", "pass") for number in range(distinct)]


def promote_and_die(model, step):
    """Promote, and kill this process right after its `step`th write to MLflow or to a file."""
    writes = itertools.count(1)

    def then_maybe_die(write):
        def wrapped(*arguments, **options):
            result = write(*arguments, **options)
            if next(writes) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return wrapped

    for name in dir(mlflow.MlflowClient):
        if name.startswith(WRITES):
            setattr(mlflow.MlflowClient, name, then_maybe_die(getattr(mlflow.MlflowClient, name)))
    # Artifacts are written without the client.
    for store in (LocalArtifactRepository, MlflowArtifactsRepository):
        store.log_artifacts = then_maybe_die(store.log_artifacts)
    Path.replace = then_maybe_die(Path.replace)
    run_promotion(model, name=f"killed{step}")


def test_a_kill_at_any_step_leaves_the_old_champion_or_the_new(either_backend):
    old, new, seen = candidate("old"), candidate("new", validation_auc=0.95), set()
    for step in itertools.count(1):
        run_promotion(old, name=(name := f"killed{step}"))
        (exit_code,) = in_processes(promote_and_die, (new, step))
        if exit_code == 0:
            break
        assert exit_code == -signal.SIGKILL
        seen.add(holder_of("champion", name))

        state = run_promotion(new, name=name).state
        assert holder_of("champion", name) == "new"
        assert problems(name) == []
        assert [ref.model for ref in state.champions] == ["old", "new"]
        assert len(versions_in(name)) == 2
    assert seen == {"old", "new"}


def test_a_dead_server_stops_promotion_but_not_training(monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://user:secret@127.0.0.1:{free_port()}")
    with LiveRun("study", Path(), RunInfo.of("chexnet", LINEAGE, None)) as live:
        live.log(Point(step=1, figures={"loss": 1}))
    assert "Training goes on" in caplog.text
    with pytest.raises(InputError, match="Check MLFLOW_TRACKING") as raised, explaining_failures():
        connect("study", Path())
    assert "secret" not in str(raised.value)


def test_a_server_that_never_answers_is_given_up_on(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        with pytest.raises(InputError, match="timed out"), explaining_failures():
            connect("study", Path())
