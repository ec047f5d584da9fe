import sys

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from timm.models._hub import save_for_hf

import cxrgate
from cxrgate.errors import InputError
from cxrgate.models.bundle import ReadyModel
from cxrgate.models.imported.function import PythonArchitecture
from cxrgate.study.loading import load_manifest
from tests.models.imported.conftest import change_model, with_films
from tests.study.conftest import Workspace

CODE = """
from pathlib import Path

import cxrgate


def load(offset=0):
    def score(images):
        from helpers import ROWS

        gain = float((Path(__file__).parent / "gain.txt").read_text())
        return gain * images[:, ROWS].mean(axis=(1, 2))[:, None].repeat(2, axis=1) + offset

    return cxrgate.from_function(score, findings=["Effusion", "Cardiomegaly"], size=64)
"""


def write_code(folder, *, code=CODE, rows="slice(36, 52)"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.py").write_text(code)
    (folder / "helpers.py").write_text(f"ROWS = {rows}")
    (folder / "gain.txt").write_text("50")
    return folder


def opened(folder, function="model:load"):
    given = {"architecture": "python", "source": folder, "function": function}
    return PythonArchitecture.parse(given, origin="m").open(folder)


@pytest.mark.processes
def test_the_graph_runs_a_study_with_external_cohorts_only(tmp_path, hospital):
    workspace = with_films(tmp_path / "new", "python", hospital)
    write_code(workspace.folder / "models/candidate")
    workspace.run_stages(last="evaluate")
    # It fails if any stage's dependency or output is missing.
    workspace.run("dvc commit --force")


def test_ready_made_models_stand_beside_trained_ones(upgraded):
    workspace = Workspace(upgraded)
    (write_code(workspace.folder / "models/mine") / "DOE_JANE.npy").write_text("")
    (vendor := workspace.folder / "data/raw/vendor").mkdir()
    for cohort in ("home", "away"):
        labels = pd.read_csv(workspace.folder / f"data/raw/{cohort}/labels.csv")
        noise = np.random.default_rng(0).random((len(labels), 2))
        scores = (labels[["cardiomegaly", "effusion"]] + noise) / 2
        scores.assign(image_id=labels["path"]).to_csv(vendor / f"{cohort}.csv", index=False)
    entries = {
        "mine": {"architecture": "python", "source": "models/mine", "function": "model.py:load"},
        "vendor": {
            "architecture": "scores",
            "source": "data/raw/vendor",
            "thresholds": {"effusion": 0.4},
        },
    }
    workspace.edit_params(lambda params: params["models"].update(entries))
    workspace.run_stages(last="configure")
    assert "training on" not in workspace.run_stages("bundle")
    study = cxrgate.Study(workspace.folder)

    assert set(study.metrics()["model"]) == {"chexnet", "chexdet", *entries}
    for model in entries:
        gates = {check.gate for check in study.verdict(model).checks}
        assert {"generalisation", "noninferiority", "operating_point"} < gates
    thresholds = load_manifest(study, "vendor").thresholds
    assert (thresholds["effusion"], 0.4 < thresholds["cardiomegaly"] < 0.8) == (0.4, True)

    bundle = study.paths.bundles / "mine"
    assert not list(bundle.rglob("*.pyc"))
    assert study.model("mine").findings == ["cardiomegaly", "effusion"]
    assert cxrgate.load_model(bundle, trust_code=True).size == 64
    version = workspace.mlflow.search_model_versions("tags.model = 'mine'")[0].version
    published = [workspace.folder / "mlflow.db", *workspace.folder.glob("mlartifacts/**/*.*")]
    assert [own for own in published if b"DOE_JANE" in bytes(own) + own.read_bytes()] == []
    for reference, trust in ((bundle, False), (f"models:/synthetic-stored/{version}", True)):
        with pytest.raises(InputError, match="never served, nor run unasked"):
            cxrgate.load_model(reference, study=study.folder, trust_code=trust)
    (bundle / "files/gain.txt").write_text("40")
    with pytest.raises(InputError, match="does not hold the files"):
        cxrgate.load_model(bundle, trust_code=True)


def test_weights_from_outside_the_folder_are_part_of_a_models_identity(tmp_path):
    code = CODE.replace('.parent / "gain.txt"', '.parents[1] / "gain.txt"')
    given = {"architecture": "python", "source": "mine", "function": "model:load"}
    write_code(tmp_path / "mine", code=code)
    config, identities = PythonArchitecture.parse(given, origin="m"), []
    for gain in ("50", "40", "50"):
        (tmp_path / "gain.txt").write_text(gain)
        identities.append(config.identity_in(tmp_path))
    assert identities[0] == identities[2] != identities[1]


def test_two_models_keep_their_own_modules_of_one_name(tmp_path):
    top = opened(write_code(tmp_path / "top", rows="slice(0, 1)"))
    bottom = opened(write_code(tmp_path / "bottom", rows="slice(1, 2)"))
    images = np.array([[[1.0], [0.0]]])
    assert [model.predict(images)[0, 0] for model in (top, bottom, top)] == [50, 0, 50]
    assert "helpers" not in sys.modules


@pytest.mark.parametrize(
    ("code", "function", "message"),
    [
        (CODE, "net.py:load", "has no net.py"),
        (CODE, "model.py:make", 'has no function "make"'),
        (CODE, "load", "as in model.py:load"),
        ("def load():\n    open('weights.pt')", "model:load", r"model.py, line 2: FileNotFound"),
        ("def load():\n    return {}", "model:load", "A dict is no model"),
    ],
)
def test_faulty_code_is_named(tmp_path, code, function, message):
    with pytest.raises(InputError, match=message):
        opened(write_code(tmp_path, code=code), function)


def test_a_merged_finding_takes_its_parts_scores_boxes_and_maps():
    def detect(images):
        boxes = [[[0, 0, 1, 1, 0.5, place] for place in range(3)]]
        return cxrgate.ModelOutput([[0.2, 0.9, 0.7]], boxes, np.eye(3).reshape(1, 3, 1, 3))

    inner = cxrgate.from_function(detect, findings=["mass", "hernia", "nodule"], size=4)
    output = ReadyModel(inner, ["nodule_or_mass", "mass"]).predict(np.zeros((1, 4, 4)))
    assert output.scores.tolist() == [[0.7, 0.2]]
    assert [box[5] for box in output.boxes[0]] == [0, 1, 0]
    assert output.heat_maps.tolist() == [[[[1, 0, 1]], [[1, 0, 0]]]]


def test_inits_function_opens_a_checkpoint_and_no_sheet_is_published_with_it(tmp_path, hospital):
    workspace = with_films(tmp_path / "study", "python", hospital)
    folder = workspace.folder / "models/candidate"
    code = (folder / "model.py").read_text().replace("densenet121", "test_resnet")
    (folder / "model.py").write_text(code.replace("effusion", "cardiomegaly"))
    torch.save(timm.create_model("test_resnet", num_classes=2).state_dict(), folder / "weights.pt")
    assert "candidate: It runs" in workspace.run_stages(last="configure")

    (folder / "IM0001").write_bytes(next(hospital.rglob("*.dcm")).read_bytes())
    for source in ("models/candidate", "data/raw/site"):
        change_model(workspace, source=source)
        with pytest.raises(InputError, match="may be a film or a table of patients"):
            workspace.run_stages(last="configure")


def test_files_that_swap_their_names_make_another_model():
    config = PythonArchitecture(architecture="python", source="m", function="model:load")
    assert config.identity({"used": "1", "old": "2"}) != config.identity({"used": "2", "old": "1"})


def test_a_backbone_that_loses_its_head_says_so(upgraded):
    workspace = Workspace(upgraded)
    network = timm.create_model("test_resnet", num_classes=14)
    save_for_hf(network, workspace.folder / "backbone", safe_serialization=True)
    said = workspace.run_stages(last="configure")
    assert said.count("has a head with 14 outputs, which is dropped") == 1
    assert "`architecture: python`" in said
