"""ONNX files as real exporters write them, and models that want other films than ours do."""

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy.special import expit, softmax

import cxrgate
from cxrgate.errors import InputError
from cxrgate.models.imported.function import PythonArchitecture
from cxrgate.models.imported.onnx_file import OnnxArchitecture
from cxrgate.models.imported.preprocessing import try_model
from tests.support import write_dicom

FINDINGS = ["pneumothorax", "effusion"]
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(0, 0.3, (64, 2)).astype(np.float32)
IMAGES = RANDOM.random((20, 8, 8), dtype=np.float32)
LOGITS = IMAGES.reshape(20, -1) @ WEIGHTS
LINEAR = "flat = Flatten(film) logits = MatMul(flat, weights) "
CONSTANTS = {
    "weights": WEIGHTS,
    "traced": np.int64([1, 64]),
    "row": np.int64([1, -1]),
    "last": np.int64([2]),
    "pooled": np.int64([2, 3]),
    "classes": np.float32([0, 1]),
    "unit": np.float32([0.3]),
}
HEADS = LINEAR + "first, second = Split<axis = 1>(logits)", "float[n, 1] first, float[n, 1] second"
PAIRS = LINEAR + "own = Unsqueeze(logits, last) out = Mul(own, classes)", "float[n, 2, 2] out"
CHANCES = LINEAR + "out = Softmax(logits)", "float[n, 2] out"


def zipped(labels):
    nodes = LINEAR + f"out = ai.onnx.ml.ZipMap<{labels}>(logits)"
    return nodes, f"seq(map({'string' if 'strings' in labels else 'int64'}, float)) out"


def exported(folder, nodes=LINEAR, gives="float[n, 2] logits", **settings):
    graph = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 17, "ai.onnx.ml": 1]>
        net (float[n, 1, 8, 8] film) => ({gives}) {{ {nodes} }}""")
    for name, value in CONSTANTS.items():
        graph.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    onnx.save(graph, folder / "model.onnx")
    entry = {"architecture": "onnx", "source": "model.onnx", "outputs": FINDINGS}
    entry |= {"preprocessing": {"size": 8, "range": [0, 1]}, "activation": "sigmoid"}
    return OnnxArchitecture.parse(entry | settings, origin="m")


def tried(config, folder):
    model = config.open(folder)
    try_model(model, config, folder)
    return model


@pytest.mark.parametrize(
    ("graph", "settings"),
    [
        (PAIRS, {"outputs": [None, FINDINGS[0], None, FINDINGS[1]], "activation": "softmax"}),
        (("flat = Reshape(film, traced) logits = MatMul(flat, weights)",), {}),
        ((LINEAR + "out = Reshape(logits, row)", "float[a, b] out"), {}),
        (HEADS, {"output_name": ["first", "second"]}),
        (
            (
                LINEAR + "Pneumothorax, Effusion = Split<axis = 1>(logits)",
                "float[n, 1] Effusion, float[n, 1] Pneumothorax",
            ),
            {},
        ),
        (zipped('classlabels_strings = ["Pneumothorax", "Pleural effusion"]'), {}),
        (zipped("classlabels_int64s = [0, 1]"), {}),
    ],
    ids=["pairs", "traced", "one row", "heads", "named heads", "map", "numbered map"],
)
def test_an_export_gives_each_findings_own_score(tmp_path, graph, settings):
    model = tried(exported(tmp_path, *graph, **settings), tmp_path)
    assert model.predict(IMAGES) == pytest.approx(expit(LOGITS), abs=1e-5)


def test_a_softmax_passes_over_the_axes_that_pooling_leaves(tmp_path):
    graph = LINEAR + "out = Unsqueeze(logits, pooled)", "float[n, 2, 1, 1] out"
    model = tried(exported(tmp_path, *graph, activation="softmax"), tmp_path)
    assert model.predict(IMAGES) == pytest.approx(softmax(LOGITS, axis=1), abs=1e-5)


@pytest.mark.parametrize(
    ("graph", "settings", "message"),
    [
        (CHANCES, {"activation": "softmax"}, r"(?s)ends in a softmax.*`activation: none`"),
        (CHANCES, {}, "would apply a sigmoid after that"),
        (PAIRS, {"outputs": [None, None, *FINDINGS], "activation": "softmax"}, r"\(any, 2, 2\)"),
        (HEADS, {}, r"(?s)several outputs: first, second.*a list"),
        (HEADS, {"output_name": ["first", "second"], "activation": "softmax"}, "always 1"),
        (zipped('classlabels_strings = ["PTX", "effusion"]'), {}, "map from PTX, effusion"),
        ((LINEAR + "out = Cast<to = 8>(logits)", "string[n, 2] out"), {}, r"tensor\(string\)"),
        ((), {"thresholds": {"effusion": 15}}, "threshold for effusion is 15"),
        (
            (
                "normal, m, v = BatchNormalization<training_mode = 1>(film, unit, unit, unit, unit)"
                + LINEAR.replace("film", "normal"),
            ),
            {},
            r"(?s)in a batch and a run alone.*training mode",
        ),
    ],
)
def test_an_export_that_would_be_misread_is_refused(tmp_path, graph, settings, message):
    with pytest.raises(InputError, match=message):
        tried(exported(tmp_path, *graph, **settings), tmp_path)


def test_weights_are_found_through_the_links_of_a_cache(tmp_path):
    config, file = exported(tmp_path), tmp_path / "model.onnx"
    external = {"location": "model.onnx.data", "size_threshold": 500}
    onnx.save(onnx.load(file), file, save_as_external_data=True, **external)
    for number, path in enumerate([file, tmp_path / "model.onnx.data"]):
        (folder := tmp_path / "cache" / str(number)).mkdir(parents=True)
        path.symlink_to(path.rename(folder / "hash"))
    assert config.open(tmp_path).predict(IMAGES) == pytest.approx(expit(LOGITS), abs=1e-5)


def test_the_new_settings_leave_an_earlier_models_identity_as_it_was(tmp_path):
    config = exported(tmp_path)
    assert config.identity({"model.onnx": "0"}).startswith("05225fadad5eea61")
    cropped = exported(tmp_path, preprocessing={"size": 8, "range": [0, 1], "fit": "crop"})
    assert cropped.identity({"model.onnx": "0"}) != config.identity({"model.onnx": "0"})


def write_expected(folder, width=12):
    """Score films as torchxrayvision would: the central square of the stored values."""
    films = np.random.default_rng(1).integers(600, 2400, size=(4, 8, width))
    paths = [write_dicom(folder / f"{row}.dcm", film).name for row, film in enumerate(films)]
    squares = films[:, :, width // 2 - 4 : width // 2 + 4] / 4095
    scores = pd.DataFrame(expit(squares.reshape(4, -1) @ WEIGHTS), columns=FINDINGS)
    scores.assign(path=paths).to_csv(folder / "expected.csv", index=False)


def test_expected_scores_name_the_fit_and_values_that_an_onnx_file_wants(tmp_path):
    write_expected(tmp_path)
    with pytest.raises(InputError, match=r"settings: fit: crop, values: stored, range: \[0.0, 1"):
        tried(exported(tmp_path, expected="expected.csv"), tmp_path)
    right = {"size": 8, "range": [0, 1], "fit": "crop", "values": "stored"}
    config = exported(tmp_path, expected="expected.csv", preprocessing=right, tolerance=1e-4)
    assert "square" not in try_model(config.open(tmp_path), config, tmp_path)
    assert "stored values with no window, cut to its central square" in config.input_description
    write_expected(tmp_path, width=8)
    assert "do not test its `fit`" in try_model(config.open(tmp_path), config, tmp_path)


def in_python(folder, arguments="", **settings):
    np.save(folder / "weights.npy", WEIGHTS)
    (folder / "model.py").write_text(f"""
import cxrgate, numpy, pathlib, scipy.special
def load():
    weights = numpy.load(pathlib.Path(__file__).parent / "weights.npy")
    score = lambda images: scipy.special.expit(images.reshape(len(images), -1) @ weights)
    return cxrgate.from_function(score, findings={FINDINGS}, size=8, {arguments})
""")
    entry = {"architecture": "python", "source": ".", "function": "model.py:load"}
    return PythonArchitecture.parse(entry | settings, origin="m")


def test_a_python_model_asks_for_its_films_in_its_entry(tmp_path):
    write_expected(tmp_path)
    with pytest.raises(InputError, match=r"settings: fit: crop, values: stored\.$"):
        tried(in_python(tmp_path, expected="expected.csv"), tmp_path)
    with pytest.raises(InputError, match="fit: pad, values: displayed"):
        in_python(tmp_path, 'fit="pad"').open(tmp_path)

    right = in_python(tmp_path, preprocessing={"fit": "crop", "values": "stored"})
    scores = cxrgate.predict(right.open(tmp_path), tmp_path / "0.dcm").scores["score"]
    expected = pd.read_csv(tmp_path / "expected.csv").loc[0, FINDINGS]
    assert scores.tolist() == pytest.approx(expected.tolist(), abs=1e-4)
