"""A training as an MLflow run: streamed while it happens, or replayed from its record."""

import logging
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
from mlflow.entities import LoggedModel, Metric, Param, Run, ViewType
from mlflow.utils.mlflow_tags import MLFLOW_GIT_COMMIT, MLFLOW_SOURCE_NAME, MLFLOW_SOURCE_TYPE

from cxrgate.registry.connection import FAILURES, Connection, connect, describe, find_run
from cxrgate.training.records import Environment, Lineage, Point, RunRecord, Trial, TuningRecord

log = logging.getLogger(__name__)

WEIGHTS_TAG = "sha256.weights"
KEY_TAG = "sha256.training"
TRIAL_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED"}


@dataclass(frozen=True)
class RunInfo:
    """What a run is opened with."""

    model: str
    architecture: str
    params: dict[str, object]
    environment: Environment | None
    notice: str | None
    trials: Sequence[Trial] = ()
    key: str | None = None
    """The same for every attempt at one training."""
    imported_at: str | None = None
    """The commit that brought in a model that was trained elsewhere."""

    @property
    def commit(self) -> str | None:
        return self.environment.git_commit if self.environment else self.imported_at

    @classmethod
    def of(cls, model: str, lineage: Lineage, notice: str | None) -> Self:
        config = lineage.written or lineage.config
        params = config.model_dump() | {"findings": lineage.findings, "seed": lineage.seed}
        trials = lineage.tuning.trials
        return cls(model, config.network.architecture, params, lineage, notice, trials, lineage.key)


class LiveRun:
    """Streams curves. Losing MLflow must not lose a training, so its failures only warn."""

    def __init__(self, experiment: str, folder: Path, info: RunInfo | None) -> None:
        """With no `info`, as on every rank but the first, publish nothing."""
        self._open: tuple[Connection, str] | None = None
        if info:
            with self._tolerating_failure():
                connection = connect(experiment, folder)
                _close_interrupted_runs(connection, info)
                self._open = connection, _start_run(connection, info)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._open:
            connection, run_id = self._open
            with self._tolerating_failure():
                connection.client.set_terminated(run_id, "FAILED")

    def log(self, point: Point) -> None:
        if self._open:
            with self._tolerating_failure():
                log_points(*self._open, [point])

    def finish(self, record: RunRecord) -> None:
        if self._open:
            with self._tolerating_failure():
                _finish_run(*self._open, record)
        self._open = None

    @contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            self._open = None
            log.warning(
                f"MLflow failed: {describe(error)}\n"
                "Training goes on, and the last stage will publish its curves."
            )


def ensure_run(connection: Connection, info: RunInfo, record: RunRecord) -> Run:
    """Find the run that made these weights, or rebuild it."""
    found = connection.client.search_runs(
        [connection.experiment_id],
        f"tags.`{WEIGHTS_TAG}` = '{record.weights_sha256}' AND tags.model = '{info.model}'",
        ViewType.ALL,
        order_by=["attributes.start_time ASC"],
    )
    if found and (run := find_run(connection.client, found[0].info.run_id)):
        return run
    run_id = _start_run(connection, info)
    log_points(connection, run_id, record.curves)
    _finish_run(connection, run_id, record)
    return connection.client.get_run(run_id)


def log_points(connection: Connection, run_id: str, points: Iterable[Point]) -> None:
    now = int(time.time() * 1000)
    metrics = [
        Metric(name, value, now, point.step)
        for point in points
        for name, value in point.figures.items()
    ]
    if metrics:
        connection.client.log_batch(run_id, metrics=metrics, synchronous=True)


def log_figures(
    connection: Connection,
    model: LoggedModel,
    figures: Mapping[str, float],
    dataset: tuple[str, str] | None = None,
) -> None:
    """Log those that a model lacks, on it and on its run. `dataset` is a name and a digest."""
    now, (name, digest) = int(time.time() * 1000), dataset or (None, None)
    in_order = sorted(model.metrics or [], key=lambda metric: metric.timestamp)
    logged = {metric.key: (metric.value, metric.dataset_digest) for metric in in_order}
    metrics = [
        Metric(key, value, now, 0, model.model_id, name, digest)
        for key, value in figures.items()
        if logged.get(key) != (value, digest)
    ]
    if metrics:
        connection.client.log_batch(str(model.source_run_id), metrics=metrics, synchronous=True)


def source_tags(commit: str | None) -> dict[str, str]:
    """Give the tags that MLflow shows as the source. They hold no path of the study's machine."""
    tags = {MLFLOW_SOURCE_NAME: "dvc.yaml", MLFLOW_SOURCE_TYPE: "LOCAL"}
    return tags | ({MLFLOW_GIT_COMMIT: commit} if commit else {})


def commit_at(folder: Path) -> str | None:
    """Give the commit that is checked out around a folder, if there is one."""
    if (git := shutil.which("git")) is None:
        return None
    command = [git, "rev-parse", "--verify", "--quiet", "HEAD"]
    answer = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return answer.stdout.strip() or None


def _close_interrupted_runs(connection: Connection, info: RunInfo) -> None:
    """A killed process cannot end its own run, which would show as running for ever."""
    if info.key:
        query = f"tags.`{KEY_TAG}` = '{info.key}' AND attributes.status = 'RUNNING'"
        for run in connection.client.search_runs([connection.experiment_id], query):
            connection.client.set_terminated(run.info.run_id, "KILLED")


def _start_run(connection: Connection, info: RunInfo) -> str:
    tags = {
        "model": info.model,
        "architecture": info.architecture,
        KEY_TAG: info.key,
        "mlflow.note.content": info.notice,
        **source_tags(info.commit),
    }
    if where := info.environment:
        tags |= {
            "hardware": where.hardware,
            "git.dirty": str(where.git_dirty).lower(),
            "sha256.code": where.code_sha256,
            "sha256.development": where.development_sha256,
        }
    run_id = _create_run(connection, info.model, info.params, tags)
    winner = TuningRecord(trials=list(info.trials)).winner
    for trial in info.trials:
        _log_trial(connection, run_id, info, trial, is_chosen=trial == winner)
    return run_id


def _log_trial(
    connection: Connection, parent_id: str, info: RunInfo, trial: Trial, *, is_chosen: bool
) -> None:
    tags = {
        "mlflow.parentRunId": parent_id,
        "trial": trial.outcome,
        "chosen": str(is_chosen).lower(),
        "mlflow.note.content": info.notice,
        **source_tags(info.commit),
    }
    start, end = (
        int(when.timestamp() * 1000) if when else None for when in (trial.started, trial.ended)
    )
    name = f"{info.model} trial {trial.number}"
    run_id = _create_run(connection, name, {"recipe": trial.settings}, tags, start)
    log_points(connection, run_id, trial.curves)
    connection.client.set_terminated(run_id, TRIAL_STATUS[trial.outcome], end)


def _create_run(
    connection: Connection,
    name: str,
    params: dict[str, object],
    tags: Mapping[str, str | None],
    start: int | None = None,
) -> str:
    given = {key: value for key, value in tags.items() if value is not None}
    run = connection.client.create_run(connection.experiment_id, start, given, name)
    (flat,) = pd.json_normalize(params).to_dict("records")
    listed = [Param(str(key), str(value)) for key, value in flat.items()]
    connection.client.log_batch(run.info.run_id, params=listed, synchronous=True)
    return run.info.run_id


def _finish_run(connection: Connection, run_id: str, record: RunRecord) -> None:
    if record.best_step:
        connection.client.log_param(run_id, "best_step", record.best_step, synchronous=True)
    connection.client.set_terminated(run_id)
    # Last, since it is by this tag that a run counts as whole.
    connection.client.set_tag(run_id, WEIGHTS_TAG, record.weights_sha256, synchronous=True)
