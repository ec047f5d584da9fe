"""Real registries: an SQLite file, and an MLflow server over PostgreSQL on 127.0.0.1."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import mlflow
import psycopg
import pytest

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


@contextmanager
def serving(command, probe, stop=signal.SIGKILL, **options):
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        while process.poll() is None:
            with suppress(OSError, psycopg.OperationalError):
                probe().close()
                break
            time.sleep(0.2)
        assert process.poll() is None, command
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, stop)
        process.wait()


@pytest.fixture(scope="session")
def postgres():
    # PostgreSQL refuses to run as root, and another user may not reach into root's checkout.
    user = "nobody" if os.geteuid() == 0 else None
    system_wide = list(Path("/usr/lib/postgresql").glob("*/bin/initdb")) if user else []
    programs = max(system_wide, default=Path(sys.executable)).parent
    port = free_port()
    uri = f"postgresql://test@127.0.0.1:{port}/postgres"
    with TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        as_owner = {"user": user, "cwd": folder}
        create = "--auth=trust --username=test --no-sync --no-locale --encoding=UTF8"
        subprocess.run([programs / "initdb", *create.split(), folder], check=True, **as_owner)
        start = [programs / "postgres", "-D", folder, *f"-h 127.0.0.1 -p {port} -F -k".split(), ""]
        with serving(start, lambda: psycopg.connect(uri), signal.SIGQUIT, **as_owner):
            yield uri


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


@pytest.fixture(params=["sqlite", "postgresql"])
def either_backend(request, monkeypatch):
    if request.param == "postgresql":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", request.getfixturevalue("server"))
