"""Promotion and refusal on fixed score tables, in a real MLflow database."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from urllib.request import urlopen

import mlflow
import pytest

from cxrgate.config.policy import Policy
from cxrgate.config.study import Study
from cxrgate.errors import InputError
from cxrgate.files import hash_file
from cxrgate.gates.judge import judge
from cxrgate.models.build import build_network
from cxrgate.models.bundle import Bundle, save_weights
from cxrgate.models.manifest import MANIFEST_FILE, WEIGHTS_FILE, Manifest, bundle_hash
from cxrgate.registry.candidates import Candidate
from cxrgate.registry.connection import connect, explaining_failures
from cxrgate.registry.promotion import promote
from cxrgate.registry.runs import LiveRun
from cxrgate.training.records import Lineage, Point, TrainingRecord, TuningRecord
from tests.support import ROOT, fixed_cohort, metrics_of, tiny_model

CONFIG = tiny_model("chexnet")
LINEAGE = Lineage(
    config=CONFIG,
    findings=["mass"],
    seed=0,
    hardware="cpu",
    git_commit=None,
    git_dirty=False,
    code_sha256="",
    development_sha256="",
    tuning=TuningRecord(trials=[]),
)


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    """Creating MLflow's tables takes seconds, so the tests copy them."""
    path = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    mlflow.MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture
def registry(tmp_path, monkeypatch, empty_database):
    monkeypatch.chdir(tmp_path)
    shutil.copy(empty_database, tmp_path)
    return connect("study")


@pytest.fixture
def candidate(tmp_path):
    def make(name, *, external_auc, validation_auc=0.9, positives=300):
        folder = tmp_path / name
        save_weights(build_network(CONFIG, 1), folder / WEIGHTS_FILE)
        weights = hash_file(folder / WEIGHTS_FILE)
        Manifest(
            network=CONFIG.network,
            findings=["mass"],
            thresholds={"mass": 0.5},
            validation_auc=validation_auc,
            weights_sha256=weights,
            recipe=CONFIG.recipe,
            pretrained=False,
            seed=0,
            training_cohorts=["a"],
            development_sha256="",
            notice=None,
        ).save(folder / MANIFEST_FILE)
        metrics = metrics_of(b=fixed_cohort(auc=external_auc, positives=positives))
        training = TrainingRecord(lineage=LINEAGE, curves=[], best_step=1, weights_sha256=weights)
        return Candidate(name, folder, training, verdict_of(metrics, folder), metrics, {})

    return make


def verdict_of(metrics, bundle, floor=0.75):
    policy = Policy(findings=["mass"], auc_floor=floor)
    return judge(metrics, policy, subject={"bundle": bundle_hash(bundle)})


def champion_of(registry):
    version = registry.client.get_registered_model("study").aliases.get("champion")
    return version and registry.client.get_model_version("study", version).tags["model"]


def verdicts_in(registry):
    versions = registry.client.search_model_versions()
    return sorted((version.tags["model"], version.tags["verdict"]) for version in versions)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_every_candidate_is_registered_once_and_only_a_passing_one_is_crowned(registry, candidate):
    candidates = [
        candidate("bad", external_auc=0.6, validation_auc=0.99),
        candidate("good", external_auc=0.9),
        candidate("thin", external_auc=0.99, validation_auc=0.99, positives=20),
    ]
    for _ in range(2):
        promote(registry, candidates)
    expected = [("bad", "fail"), ("good", "pass"), ("thin", "insufficient evidence")]
    assert verdicts_in(registry) == expected
    assert champion_of(registry) == "good"
    assert len(registry.client.search_runs([registry.experiment_id])) == 3


def test_validation_data_chooses_between_passing_candidates(registry, candidate):
    lucky = candidate("lucky", external_auc=0.99, validation_auc=0.85)
    promote(registry, [lucky, candidate("chosen", external_auc=0.85, validation_auc=0.9)])
    assert champion_of(registry) == "chosen"


def test_a_refused_candidate_takes_neither_an_empty_throne_nor_a_full_one(registry, candidate):
    promote(registry, [candidate("bad", external_auc=0.6)])
    assert champion_of(registry) is None
    promote(registry, [candidate("good", external_auc=0.9)])
    promote(registry, [candidate("worse", external_auc=0.5)])
    assert champion_of(registry) == "good"


def test_a_champion_that_fails_a_stricter_gate_loses_the_alias(registry, candidate):
    good = candidate("good", external_auc=0.9)
    promote(registry, [good])
    promote(registry, [replace(good, verdict=verdict_of(good.metrics, good.bundle, floor=0.95))])
    assert champion_of(registry) is None
    assert verdicts_in(registry) == [("good", "fail")]


def test_swapped_weights_are_neither_promoted_nor_loaded(candidate):
    good = candidate("good", external_auc=0.9)
    save_weights(build_network(CONFIG, 1), good.bundle / WEIGHTS_FILE)
    with pytest.raises(InputError, match="about other weights"):
        replace(good)
    with pytest.raises(InputError, match="not the file that this bundle was sealed with"):
        Bundle.load(good.bundle)


def test_a_dead_server_stops_promotion_but_not_training(monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with LiveRun(Study.load(ROOT / "params.yaml"), "chexnet", LINEAGE) as run:
        run.log(Point(step=1, figures={"loss": 1}))
    assert "Training goes on" in capsys.readouterr().err
    with pytest.raises(InputError, match="Check MLFLOW_TRACKING_URI"), explaining_failures():
        connect("study")


@pytest.fixture
def server(tmp_path, empty_database):
    shutil.copy(empty_database, tmp_path)
    port = free_port()
    command = f"-m mlflow server --host 127.0.0.1 --port {port} --workers 1".split()
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    process = subprocess.Popen(
        [sys.executable, *command], cwd=tmp_path, env=environment, start_new_session=True
    )
    try:
        for _ in range(240):
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_promotion_works_against_a_real_server(server, candidate, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    registry, good = connect("study"), candidate("good", external_auc=0.9)
    assert [promote(registry, [good]).previous for _ in range(2)] == [None, 1]
    assert verdicts_in(registry) == [("good", "pass")]
    assert champion_of(registry) == "good"
