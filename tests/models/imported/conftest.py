"""Studies of ready-made models, on synthetic phantoms and made-up scores."""

import shutil

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.study.conftest import Workspace
from tests.support import cxrgate

SIZE = 32
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PREPROCESSING = {"size": SIZE, "channels": 3, "range": [0, 1], "mean": MEAN, "std": STD}
OUTPUTS = ["cardiomegaly", None, "effusion"]


def weights():
    """Three linear readers: of the heart's borders, of nothing in particular, and of the bases."""
    masks = np.zeros((3, SIZE, SIZE))
    masks[0, 17:23, 9:25], masks[1, 4:10, 4:14], masks[2, 22:26, 4:28] = 1, 1, 1
    masks /= masks.sum(axis=(1, 2), keepdims=True)
    return 6 * (masks - 1 / SIZE**2)


def write_onnx(path, *, batch="films", external=False):
    matrix = (np.tile(weights().reshape(3, -1), 3).T / 3).astype(np.float32)
    nodes = [
        helper.make_node("Flatten", ["image"], ["flat"]),
        helper.make_node("MatMul", ["flat", "matrix"], ["logits"]),
    ]
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [batch, 3, SIZE, SIZE])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [batch, 3])],
        [numpy_helper.from_array(matrix, "matrix")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")
    return path


def scores_by_hand(images):
    """What that file gives under PREPROCESSING, without ONNX or our own preprocessing."""
    films = np.mean([(images - mean) / std for mean, std in zip(MEAN, STD, strict=True)], axis=0)
    return 1 / (1 + np.exp(-np.einsum("nyx,fyx->nf", films, weights())))


def started(folder, kind, findings, **model):
    cxrgate("init", folder, "--for", kind)
    workspace = Workspace(folder)

    def adapt(params):
        params["findings"] = params["gates"]["findings"] = findings
        next(iter(params["models"].values())).update({"trained_on": ["elsewhere"]} | model)

    workspace.edit_params(adapt)
    return workspace


def write_vendor(folder, *, films=400, separation=3.0):
    """Each film's label and score are the same, however many films there are."""
    noise = np.random.default_rng(0).normal(size=films)
    labels = pd.DataFrame({"image_id": [f"ACC{row:05}" for row in range(films)]})
    labels = labels.assign(patient_id="MRN" + labels["image_id"], effusion=np.arange(films) % 2)
    labels.to_csv(folder / "data/raw/site/labels.csv", index=False)
    logits = noise + separation * (labels["effusion"] - 0.5)
    scores = labels[["image_id"]].assign(effusion=1 / (1 + np.exp(-logits)))
    scores.to_csv(folder / "data/raw/vendor/site.csv", index=False)


@pytest.fixture
def vendor(tmp_path):
    workspace = started(tmp_path / "study", "scores", ["effusion"])
    write_vendor(workspace.folder)
    return workspace


def with_films(folder, kind, hospital, **model):
    workspace = started(folder, kind, ["cardiomegaly"], **model)
    shutil.copytree(hospital, folder / "data/raw/site", dirs_exist_ok=True)
    lenient = {"min_positives": 3, "auc_floor": 0}
    workspace.edit_params(lambda params: params["gates"].update(lenient))
    return workspace


@pytest.fixture
def exported(tmp_path, hospital):
    settings = {"preprocessing": PREPROCESSING, "outputs": OUTPUTS}
    workspace = with_films(tmp_path / "study", "onnx", hospital, **settings)
    write_onnx(workspace.folder / "data/raw/model.onnx")
    return workspace


def change_model(workspace, **settings):
    workspace.edit_params(lambda params: next(iter(params["models"].values())).update(settings))
