"""Which registry a ledger belongs to, what each store may lose, and where MLflow keeps files."""

import os
import shutil
import sys
from pathlib import Path
from urllib.request import urlopen

import mlflow
import pytest
from click.testing import CliRunner
from mlflow.cli import gc

from cxrgate.errors import InputError
from cxrgate.registry.connection import explaining_failures
from cxrgate.registry.fetch import fetch_version
from tests.registry.support import (
    candidate,
    design_of,
    holder_of,
    open_ledger,
    problems,
    roll_back,
    run_promotion,
)
from tests.servers import running_minio, serving
from tests.support import free_port


@pytest.fixture
def shared_database(empty_database, tmp_path_factory):
    path = shutil.copy(empty_database, tmp_path_factory.mktemp("shared"))
    return f"sqlite:///{path}"


@pytest.fixture
def served(tmp_path_factory):
    """Fetch the champion as a deployment would, and say which model it is."""

    def fetch():
        scratch = tmp_path_factory.mktemp("fetched")
        return design_of(fetch_version("models:/study@champion", Path(), scratch)[1])["name"]

    return fetch


def aliases_in(uri):
    return mlflow.MlflowClient(uri, uri).get_registered_model("study").aliases


def test_a_servers_ledger_is_never_acted_on_in_the_studys_own_database(
    shared_database, monkeypatch, served
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_database)
    run_promotion(good := candidate("good"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    for command in (roll_back, open_ledger, served, lambda: run_promotion(good)):
        with pytest.raises(InputError, match=f"belongs to {shared_database}, not mlflow.db"):
            command()
    assert "champion" in aliases_in(shared_database)


def test_a_first_releases_ledger_is_not_rolled_back_where_it_has_never_been(
    shared_database, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_database)
    run_promotion(candidate("good"))
    Path("ledger/study/registry.json").unlink()
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    with pytest.raises(InputError, match=r"a history that mlflow\.db has never seen"):
        roll_back()


def test_forgetting_the_server_in_a_fresh_clone_binds_nothing(shared_database, monkeypatch):
    with pytest.raises(InputError, match="If a server has one"):
        roll_back()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_database)
    assert open_ledger().entries == []


def test_only_a_promotion_moves_a_study_to_a_server_and_it_leaves_no_champion_behind(
    shared_database, monkeypatch, served
):
    run_promotion(good := candidate("good"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_database)
    with pytest.raises(InputError, match="Unset MLFLOW_TRACKING_URI"):
        roll_back()
    run_promotion(good)
    assert served() == "good"
    assert aliases_in(f"sqlite:///{Path('mlflow.db').absolute()}") == {}


def lose_the_artifacts(ledger):
    shutil.rmtree("mlartifacts")


def cut_the_weights_short(ledger):
    (weights,) = Path("mlartifacts").rglob("*.safetensors")
    weights.write_text("")


def collect(ledger, run_id):
    ledger.connection.client.delete_run(run_id)
    uri = ledger.connection.client.tracking_uri
    result = CliRunner().invoke(gc, ["--backend-store-uri", uri], env={"MLFLOW_TRACKING_URI": uri})
    assert "permanently deleted" in result.output, result


def collect_the_champions_run(ledger):
    collect(ledger, ledger.connection.client.get_model_version("study", "1").run_id)


@pytest.mark.parametrize(
    "damage", [lose_the_artifacts, cut_the_weights_short, collect_the_champions_run]
)
def test_a_champion_that_cannot_be_loaded_is_noticed_and_mended(damage, served):
    run_promotion(candidate("good"))
    shutil.rmtree("bundles")
    damage(open_ledger())
    assert problems() == ["The champion's files (good) cannot be loaded from MLflow."]
    run_promotion(candidate("bad", auc=0.6))
    assert (problems(), served()) == ([], "good")


def test_the_ledger_outlives_the_collection_of_its_run(served):
    run_promotion(good := candidate("good"))
    ledger = open_ledger()
    history = ledger.entries
    collect(ledger, ledger.run_id)
    run_promotion(good)
    shutil.rmtree("ledger")
    assert (open_ledger().entries, served()) == (history, "good")


def test_asynchronous_logging_changes_nothing(monkeypatch):
    monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_LOGGING", "true")
    good = candidate("good")
    for _ in range(2):
        run_promotion(good)
    assert [entry.event.action for entry in open_ledger().entries] == ["judge", "promote"]
    assert holder_of("champion") == "good"


@pytest.mark.processes
def test_a_studys_own_database_may_be_served_to_other_folders(
    study_folder, tmp_path_factory, monkeypatch, served
):
    run_promotion(candidate("old"))
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///mlflow.db"
    with (
        serving(
            [sys.executable, "-m", "mlflow", "server", *options.split()],
            lambda: urlopen(f"http://127.0.0.1:{port}/health"),
            env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        ),
        monkeypatch.context() as remote,
    ):
        remote.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        model = run_promotion(candidate("new")).published["new"].log_model()
        remote.chdir(tmp_path_factory.mktemp("elsewhere"))
        assert served() == "new"
        logged = mlflow.artifacts.download_artifacts(f"models:/{model.model_id}", dst_path="logged")
        assert design_of(Path(logged, "data/new"))["name"] == "new"
        roll_back()
        assert (served(), problems()) == ("old", [])
        assert not Path("mlartifacts").exists()
    assert (served(), problems()) == ("old", [])


@pytest.mark.processes
def test_artifacts_may_go_straight_to_s3(study_folder, monkeypatch, served):
    with running_minio(study_folder) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", variables["S3_ENDPOINT"])
        uri = f"sqlite:///{study_folder}/mlflow.db"
        mlflow.MlflowClient(uri).create_experiment("study", "s3://studies/mlflow")
        run_promotion(good := candidate("good"))
        assert (served(), problems()) == ("good", [])
        assert not Path("mlartifacts").exists()

        mlflow.MlflowClient(uri).create_experiment("other", "s3://no-such-bucket")
        with pytest.raises(InputError, match="any artifact store"), explaining_failures():
            run_promotion(good, name="other")
