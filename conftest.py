"""Fixtures for the tests, and for the examples in docstrings."""

import os
import shutil
import tarfile
from functools import cache
from pathlib import Path

import pytest

SLOWEST_FOLDERS = ("study", "stored", "registry", "audit", "training", "labeller")
FIXTURES_WITH_PROCESSES = {"finished", "postgres", "tab"}

if "PYTEST_XDIST_WORKER" in os.environ:
    # Two workers that each start a thread per core would crawl.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share costly fixtures on one worker, and start with the slowest."""
    items.sort(key=lambda item: [item.path.parent.name != name for name in SLOWEST_FOLDERS])
    for item in items:
        group = "finished" if "finished" in item.fixturenames else item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(group))
        if FIXTURES_WITH_PROCESSES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.processes)


@pytest.fixture(scope="session")
def shared():
    """Real radiographs and published statistics, which may not be redistributed."""
    folder = os.environ.get("CXRGATE_TEST_DATA")
    if not folder:
        pytest.skip("CXRGATE_TEST_DATA is not set")
    return Path(folder).absolute()


@pytest.fixture(scope="session", autouse=True)
def _never_touch_a_real_registry_or_key(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.delenv("MLFLOW_REGISTRY_URI", raising=False)
        patch.setenv("CXRGATE_KEY_FILE", str(tmp_path_factory.mktemp("key") / "patient.key"))
        yield


@pytest.fixture(scope="session")
def hospital(tmp_path_factory):
    """A small synthetic export. Copy it before changing it."""
    from tests.support import write_phantoms

    return write_phantoms(tmp_path_factory.mktemp("hospital"), patients=60)


@pytest.fixture(scope="session")
def films(hospital):
    from tests.support import films_of

    return films_of(hospital)


@pytest.fixture(scope="session")
def postgres():
    from tests.servers import running_postgres

    with running_postgres() as uri:
        yield uri


@pytest.fixture(scope="session")
def _unpacked(tmp_path_factory):
    """Give a function that unpacks a version's archive in tests/stored, once in a session."""

    @cache
    def unpack(version):
        folder = tmp_path_factory.mktemp(version)
        with tarfile.open(Path(__file__).parent / f"tests/stored/{version}/folders.tar.xz") as tar:
            tar.extractall(folder, filter="data")
        return folder

    return unpack


@pytest.fixture
def stored(_unpacked, tmp_path):
    """A copy of the folders `study` and `labeller`, as the first release left them."""
    return shutil.copytree(_unpacked("version_1"), tmp_path / "stored")


@pytest.fixture
def stored_2(_unpacked, tmp_path):
    """A copy of the folders `study`, `vendor`, `outbox` and `monitor`, as 29d6f2b left them."""
    return shutil.copytree(_unpacked("version_2"), tmp_path / "stored_2")


@pytest.fixture(scope="session")
def _upgraded(_unpacked, tmp_path_factory):
    from tests.study.conftest import Workspace, excuse_the_small_cohorts

    folder = tmp_path_factory.mktemp("upgraded") / "study"
    workspace = Workspace(shutil.copytree(_unpacked("version_1") / "study", folder))
    workspace.upgrade()
    workspace.edit_params(excuse_the_small_cohorts)
    workspace.run_stages()
    return folder


@pytest.fixture
def upgraded(_upgraded, tmp_path):
    """A copy of the first release's `study`, after `cxrgate upgrade` and a run of every stage."""
    return shutil.copytree(_upgraded, tmp_path / "upgraded")


@pytest.fixture(autouse=True)
def _run_examples_beside_a_study(request, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        import numpy as np
        import pandas as pd

        import cxrgate

        request.getfixturevalue("doctest_namespace").update(cxrgate=cxrgate, np=np, pd=pd)
        if "cxrgate." in request.node.dtest.docstring:
            monkeypatch.chdir(request.getfixturevalue("stored"))


@pytest.fixture(scope="module")
def tab():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed. .ci/run installs it.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
