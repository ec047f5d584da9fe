"""Reach MLflow: the server in MLFLOW_TRACKING_URI, or else a database in the study's folder."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import mlflow
from mlflow.exceptions import MlflowException

from cxrgate.errors import InputError

DATABASE = Path("mlflow.db")
ARTIFACTS = Path("mlartifacts")


@dataclass(frozen=True)
class Connection:
    """A client, and the study's experiment. The registered model has the same name."""

    client: mlflow.MlflowClient
    name: str
    experiment_id: str


def connect(name: str) -> Connection:
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    # MLflow's own seven retries would keep a user waiting for minutes on a dead server.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    server = os.environ.get("MLFLOW_TRACKING_URI")
    uri = server or f"sqlite:///{DATABASE.absolute()}"
    client = mlflow.MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)

    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        location = None if server else ARTIFACTS.absolute().as_uri()
        return Connection(client, name, client.create_experiment(name, location))
    if experiment.lifecycle_stage != "active":
        client.restore_experiment(experiment.experiment_id)
    return Connection(client, name, experiment.experiment_id)


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        raise InputError(
            f"MLflow failed: {error.message}\nCheck MLFLOW_TRACKING_URI and run `dvc repro` again. "
            "The models and their evidence are safe under outputs/."
        ) from error
