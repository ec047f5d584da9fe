"""What a change re-runs, and what it leaves alone."""

import json
import shutil

from cxrgate.fingerprints import PACKAGE


def verdict(workspace):
    return json.loads((workspace.folder / "outputs/verdicts/chexdet.json").read_text())["verdict"]


def test_a_changed_gate_reruns_only_the_gate_and_a_refusal_exits_0(copy):
    copy.edit_params(lambda params: params["gates"].update(auc_floor=1))
    assert copy.repro() == {"configure", "gate", "promote"}
    assert "has lost the alias" in copy.log
    assert len(copy.mlflow.search_model_versions()) == 2


def test_an_experiment_can_set_a_param(copy):
    copy.run("dvc exp run -S gates.min_positives=500")
    assert verdict(copy) == "insufficient evidence"


def test_changed_model_code_retrains_and_changed_gate_code_does_not(copy, tmp_path):
    source = shutil.copytree(PACKAGE, tmp_path / "src/cxrgate")

    def stale_after_editing(module):
        with (source / module).open("a") as file:
            file.write("EDITED = True\n")
        command = "dvc repro --quiet configure && dvc status --json"
        return set(json.loads(copy.run(command, PYTHONPATH=str(source.parent))))

    assert stale_after_editing("gates/checks.py") == {"configure", "gate", "promote"}
    assert {"train@chexnet", "train@chexdet"} < stale_after_editing("models/losses.py")


def test_a_new_hospital_is_an_entry_in_params_and_its_data_is_versioned(copy, hospital, tmp_path):
    shutil.copytree(hospital, copy.folder / "data/raw/mine")
    copy.run(f"dvc add data/raw/mine && dvc remote add --default store {tmp_path / 'remote'}")
    entry = {"role": "external", "reader": "table", "source": "data/raw/mine"}
    copy.edit_params(lambda params: params["cohorts"].update(mine=entry))
    stages = copy.repro()
    assert {"ingest@mine", "predict@chexdet", "gate"} < stages
    assert not any(stage.startswith(("tune", "train")) for stage in stages)
    assert "mine is private" in copy.log
    assert not (copy.folder / "outputs/gallery/mine.png").exists()
    copy.commit()

    metrics, labels = copy.folder / "outputs/metrics.csv", copy.folder / "data/raw/mine/labels.csv"
    with_mine = metrics.read_text(), labels.read_text()
    assert "\nmine," in with_mine[0]
    copy.run("dvc push && git checkout --quiet HEAD~ && dvc checkout")
    assert "\nmine," not in metrics.read_text()
    copy.run("git checkout --quiet - && rm -rf data/raw/mine outputs .dvc/cache .cache && dvc pull")
    assert (metrics.read_text(), labels.read_text()) == with_mine
    assert copy.repro() == {"configure", "promote"}
