"""The registry's commands, and what they rest on, in a whole study."""

import json
import shutil

import pytest

from cxrgate import Study
from cxrgate.errors import InputError
from tests.study.conftest import Workspace
from tests.support import cxrgate

LOAD_THE_CHAMPION = (
    'python -c "import mlflow; '
    "print(mlflow.pyfunc.load_model('models:/synthetic-demo@champion').metadata.signature)\""
)


@pytest.fixture
def here(copy, monkeypatch):
    monkeypatch.chdir(copy.folder)
    return copy


def champion_of(workspace):
    return workspace.mlflow.get_model_version_by_alias("synthetic-demo", "champion").tags["model"]


def test_a_copied_study_loads_its_own_champion(finished, copy):
    assert "effusion" in copy.run(LOAD_THE_CHAMPION)
    shutil.rmtree(copy.folder / "mlartifacts")
    assert "No such artifact" in copy.run(LOAD_THE_CHAMPION, check=False)


def test_a_newcomer_is_compared_with_the_champion_approved_and_rolled_back(here):
    old = champion_of(here)
    (new,) = {"chexnet", "chexdet"} - {old}
    here.edit_params(lambda params: params["models"].pop(old))
    here.edit_params(lambda params: params["gates"].update(approvers=["Chair"]))
    shutil.rmtree(here.folder / ".cache/kept")
    here.run_stages("evaluate")
    assert "Scoring an earlier champion on internal, hospital_b" in here.log
    checks = json.loads((here.folder / f"outputs/verdicts/{new}.json").read_text())["checks"]
    assert checks[-1]["figure"] == "AUC minus that of the champion"
    assert f"Challenger: {new}" in cxrgate("registry", "status")
    assert champion_of(here) == old

    with pytest.raises(InputError, match='"Visitor" is no approver'):
        cxrgate("registry", "approve", "--by=Visitor")
    labels = here.folder / "data/raw/hospital_b/labels.csv"
    as_judged = labels.read_text()
    labels.write_text("".join(as_judged.splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match="The raw data of hospital_b"):
        cxrgate("registry", "approve", "--by=Chair")
    labels.write_text(as_judged)
    cxrgate("registry", "approve", "--by=Chair")
    assert champion_of(here) == new
    cxrgate("registry", "rollback", "--reason=[b]a fault")
    assert champion_of(here) == old
    assert "It is the champion" not in (here.folder / f"outputs/dossiers/{new}.html").read_text()
    assert "rollbacks.txt" in here.run("git status --porcelain")
    history = cxrgate("registry", "history")
    assert "approved by Chair" in history
    assert "[b]a fault" in history
    assert f"{new} was rolled back" in cxrgate("stage", "promote")

    here.mlflow.delete_registered_model_alias("synthetic-demo", "champion")
    assert "the ledger says version" in cxrgate("registry", "status", exits=3)


def test_a_queued_experiment_that_is_asked_to_promote_writes_to_the_studys_own_ledger(
    copy, monkeypatch
):
    scratch = copy.folder / ".dvc/tmp/exps/standalone/trial"
    left_out = shutil.ignore_patterns("tmp", ".git", "cache", "ledger", "ml*")
    trial = Workspace(shutil.copytree(copy.folder, scratch, ignore=left_out))
    trial.edit_params(lambda params: params["gates"].update(min_positives=500))
    monkeypatch.setenv("DVC_EXP_BASELINE_REV", "HEAD")
    with pytest.raises(InputError, match="The last run was no trial"):
        trial.run_stages("promote")
    registry = Study(copy.folder).registry
    assert registry.status().champion

    monkeypatch.setenv("CXRGATE_PROMOTE", "please")
    with pytest.raises(InputError, match="Set it to 1 or 0"):
        trial.run_stages("promote")
    monkeypatch.setenv("CXRGATE_PROMOTE", "1")
    assert "has lost the alias" in trial.run_stages("promote")
    assert registry.status().champion is None


def swap_predictions(folder):
    source, target = (folder / f"outputs/predictions/{name}" for name in ("chexnet", "chexdet"))
    shutil.copy(source / "hospital_b/scores.parquet", target / "hospital_b")


def swap_bundles(folder):
    bundles = folder / "outputs/bundles"
    shutil.copytree(bundles / "chexnet", bundles / "chexdet", dirs_exist_ok=True)


def relabel(folder):
    held_out = folder / "data/splits/held_out"
    shutil.copy(held_out / "internal/truth.parquet", held_out / "hospital_b")


def change_the_training_films(folder):
    splits = folder / "data/splits"
    shutil.copy(splits / "held_out/internal/truth.parquet", splits / "development")


@pytest.mark.parametrize(
    "change",
    [swap_predictions, swap_bundles, relabel, change_the_training_films],
)
def test_stale_evidence_promotes_nothing(here, change):
    ledger = here.folder / "ledger/synthetic-demo/entries.jsonl"
    before = ledger.read_text()
    change(here.folder)
    with pytest.raises(InputError, match="the evidence is stale"):
        cxrgate("stage", "promote")
    assert ledger.read_text() == before
    assert not (here.folder / "outputs/summary.md").exists()
