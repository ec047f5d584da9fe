"""A training as an MLflow run: streamed while it happens, or replayed from its record."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import pandas as pd
from mlflow.entities import Metric, Param, Run

from cxrgate.config.study import Study
from cxrgate.registry.connection import FAILURES, Connection, connect, describe
from cxrgate.training.records import Lineage, Point, TrainingRecord, Trial

WEIGHTS_TAG = "sha256.weights"
TRIAL_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED"}


class LiveRun:
    """Streams curves. Losing MLflow must not lose a training, so its failures only warn."""

    def __init__(self, study: Study, model: str, lineage: Lineage) -> None:
        self._open: tuple[Connection, str] | None = None
        with self._tolerating_failure():
            connection = connect(study.name)
            self._open = connection, _start_run(connection, model, lineage, study.notice)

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

    def finish(self, record: TrainingRecord) -> None:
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
            print(
                f"MLflow failed: {describe(error)}\n"
                "Training goes on, and the promote stage will publish its curves.",
                file=sys.stderr,
            )


def ensure_run(
    connection: Connection, model: str, record: TrainingRecord, *, notice: str | None
) -> Run:
    """Find the run that made these weights, or rebuild it."""
    found = connection.client.search_runs(
        [connection.experiment_id],
        f"tags.`{WEIGHTS_TAG}` = '{record.weights_sha256}' AND tags.model = '{model}'",
        order_by=["attributes.start_time ASC"],
    )
    if found:
        return found[0]
    run_id = _start_run(connection, model, record.lineage, notice)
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
    connection.client.log_batch(run_id, metrics=metrics)


def _start_run(connection: Connection, model: str, lineage: Lineage, notice: str | None) -> str:
    tags = {
        "model": model,
        "architecture": lineage.config.architecture,
        "hardware": lineage.hardware,
        "git.dirty": str(lineage.git_dirty).lower(),
        "sha256.code": lineage.code_sha256,
        "sha256.development": lineage.development_sha256,
        "mlflow.source.git.commit": lineage.git_commit,
        "mlflow.note.content": notice,
    }
    params = lineage.config.model_dump() | {"findings": lineage.findings, "seed": lineage.seed}
    run_id = _create_run(connection, model, params, tags)
    for trial in lineage.tuning.trials:
        _log_trial(connection, run_id, model, trial, notice)
    return run_id


def _log_trial(
    connection: Connection, parent_id: str, model: str, trial: Trial, notice: str | None
) -> None:
    tags = {"mlflow.parentRunId": parent_id, "trial": trial.outcome, "mlflow.note.content": notice}
    run_id = _create_run(
        connection, f"{model} trial {trial.number}", {"recipe": trial.settings}, tags
    )
    log_points(connection, run_id, trial.curves)
    connection.client.set_terminated(run_id, TRIAL_STATUS[trial.outcome])


def _create_run(
    connection: Connection, name: str, params: dict[str, object], tags: Mapping[str, str | None]
) -> str:
    given = {key: value for key, value in tags.items() if value is not None}
    run = connection.client.create_run(connection.experiment_id, tags=given, run_name=name)
    (flat,) = pd.json_normalize(params).to_dict("records")
    connection.client.log_batch(
        run.info.run_id, params=[Param(str(key), str(value)) for key, value in flat.items()]
    )
    return run.info.run_id


def _finish_run(connection: Connection, run_id: str, record: TrainingRecord) -> None:
    connection.client.log_param(run_id, "best_step", record.best_step)
    connection.client.set_terminated(run_id)
    # Last, since it is by this tag that a run counts as whole.
    connection.client.set_tag(run_id, WEIGHTS_TAG, record.weights_sha256)
