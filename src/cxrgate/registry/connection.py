"""Reach MLflow: the server in MLFLOW_TRACKING_URI, or else a database in the study's folder."""

import os
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import mlflow
from filelock import FileLock
from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from requests import RequestException
from sqlalchemy.exc import SQLAlchemyError

from cxrgate.errors import InputError

DATABASE = "mlflow.db"
ARTIFACTS = "cxrgate:/mlartifacts"
# Tells MLflow's pages that these are trainings, and no traces of a language model.
KIND = {"mlflow.experimentKind": "custom_model_development"}
TIMEOUT, RETRIES = "MLFLOW_HTTP_REQUEST_TIMEOUT", "MLFLOW_HTTP_REQUEST_MAX_RETRIES"
ATTEMPTS = 8

# A failed transfer of artifacts raises its own library's errors.
FAILURES: tuple[type[Exception], ...] = (MlflowException, SQLAlchemyError, RequestException)
with suppress(ImportError):
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    FAILURES += (Boto3Error, BotoCoreError, ClientError)


@dataclass(frozen=True)
class Connection:
    """A client, and the study's experiment. The registered model has the same name."""

    client: mlflow.MlflowClient
    name: str
    experiment_id: str

    def artifacts_of(self, run: Run) -> ArtifactRepository:
        """The client keeps these by run id, which a study shares with any copy of it."""
        return get_artifact_repository(run.info.artifact_uri, self.client.tracking_uri)


def connect(name: str, folder: Path) -> Connection:
    client = open_client(name, folder)
    return Connection(client, name, ensure_experiment(client, name))


def open_client(name: str, folder: Path) -> mlflow.MlflowClient:
    """Ask after this experiment first, so that a dead server shows at once."""
    server = os.environ.get("MLFLOW_TRACKING_URI")
    uri = server or _embedded_uri(folder)
    # Two processes that create MLflow's tables at once both crash.
    with nullcontext() if server else FileLock(folder / f"{DATABASE}.lock"), _impatiently():
        client = mlflow.MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)
        client.get_experiment_by_name(name)
    return client


def embedded_client(folder: Path) -> mlflow.MlflowClient:
    return mlflow.MlflowClient(_embedded_uri(folder), _embedded_uri(folder))


def find_run(client: mlflow.MlflowClient, run_id: str) -> Run | None:
    """Take a deleted run out of the bin. Give None if `mlflow gc` has emptied that."""
    try:
        run = client.get_run(run_id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    if run.info.lifecycle_stage != "active":
        client.restore_run(run_id)
    return run


def ensure_experiment(client: mlflow.MlflowClient, name: str) -> str:
    def find_or_create() -> str:
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            is_embedded = client.tracking_uri.startswith("sqlite:")
            return client.create_experiment(name, ARTIFACTS if is_embedded else None, KIND)
        if experiment.lifecycle_stage != "active":
            client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    return despite_races(find_or_create)


def despite_races[T](step: Callable[[], T]) -> T:
    """Repeat a step that is safe to repeat. MLflow fails one of two writers of the same row."""
    for _ in range(ATTEMPTS - 1):
        with suppress(MlflowException):
            return step()
        time.sleep(random.SystemRandom().uniform(0.05, 0.4))
    return step()


def describe(error: Exception) -> str:
    """Give a failure's first line, without any password that its address holds."""
    return re.sub(r"//[^/@\s]+@", "//", str(error).strip().splitlines()[0])


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("boto3", "botocore"):
            raise
        raise InputError(
            "This MLflow keeps its artifacts in S3, and boto3 is not installed.\n"
            "Install cxrgate with its `team` extra."
        ) from error
    except FAILURES as error:
        raise InputError(
            f"MLflow failed: {describe(error)}\nCheck MLFLOW_TRACKING_URI, and the keys to any "
            "artifact store, and try again. The models and their evidence are safe under outputs/."
        ) from error


def _embedded_uri(folder: Path) -> str:
    return f"sqlite:///{quote(str(folder.absolute() / DATABASE))}"


@contextmanager
def _impatiently() -> Iterator[None]:
    """MLflow's own patience, two minutes seven times over, suits uploads but not a greeting."""
    before = {key: os.environ[key] for key in (TIMEOUT, RETRIES) if key in os.environ}
    os.environ.update({TIMEOUT: before.get(TIMEOUT, "8"), RETRIES: "1"})
    try:
        yield
    finally:
        del os.environ[TIMEOUT], os.environ[RETRIES]
        os.environ.update(before)
