"""Real registries: an SQLite file, and an MLflow server over PostgreSQL on 127.0.0.1."""

import os
import shutil
import sys
from urllib.request import urlopen

import mlflow
import pytest

from tests.servers import serving
from tests.support import free_port


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Creating MLflow's tables takes seconds, so the tests copy them."""
    path = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    mlflow.MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture(autouse=True)
def study_folder(tmp_path, monkeypatch, empty_database):
    monkeypatch.chdir(tmp_path)
    shutil.copy(empty_database, tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def server(postgres, tmp_path_factory):
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --workers 2 --backend-store-uri {postgres}"
    with serving(
        [sys.executable, "-m", "mlflow", "server", *options.split()],
        lambda: urlopen(f"http://127.0.0.1:{port}/health"),
        cwd=tmp_path_factory.mktemp("server"),
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
    ):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.processes)])
def either_backend(request, monkeypatch):
    if request.param == "postgresql":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", request.getfixturevalue("server"))


@pytest.fixture
def lose_the_database(empty_database, monkeypatch, tmp_path_factory):
    """Go on in a copy of the study, since this process still has the old database open."""

    def lose():
        later = tmp_path_factory.mktemp("later") / "study"
        shutil.copytree(".", later, ignore=shutil.ignore_patterns("mlartifacts"))
        shutil.copy(empty_database, later)
        monkeypatch.chdir(later)

    return lose
