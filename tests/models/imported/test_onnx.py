import shutil
import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest

import cxrgate
from cxrgate.errors import InputError
from cxrgate.models.imported.onnx_file import OnnxArchitecture, Preprocessing
from cxrgate.models.imported.preprocessing import check_expected, check_spread
from tests import support
from tests.models.imported.conftest import (
    OUTPUTS,
    PREPROCESSING,
    SIZE,
    change_model,
    scores_by_hand,
    write_onnx,
)

BY_HAND = cxrgate.from_function(
    scores_by_hand, findings=["cardiomegaly", "x", "effusion"], size=SIZE
)
IMAGES = np.random.default_rng(0).random((5, SIZE, SIZE), dtype=np.float32)


def opened(path, *, preprocessing=(), **settings):
    given = {"architecture": "onnx", "source": path, "outputs": OUTPUTS, "activation": "sigmoid"}
    given |= {"preprocessing": PREPROCESSING | dict(preprocessing)} | settings
    return OnnxArchitecture.parse(given, origin="m").open(path.parent)


@pytest.fixture
def file(tmp_path):
    return write_onnx(tmp_path / "model.onnx")


def write_expected(folder, hospital):
    folder.mkdir()
    for film in sorted((hospital / "films").iterdir())[:6]:
        shutil.copy(film, folder)
    scores = cxrgate.predict(BY_HAND, folder).scores
    wide = scores.pivot(index="image_id", columns="finding", values="score").rename_axis("path")
    wide.to_csv(folder / "scores.csv")
    return folder / "scores.csv"


def test_an_onnx_file_is_audited_promoted_served_and_then_compared_with(exported, hospital):
    folder = exported.folder
    write_onnx(folder / "data/raw/model.onnx", batch=1, external=True)
    write_expected(folder / "data/raw/expected", hospital)
    change_model(exported, expected="data/raw/expected/scores.csv")
    assert "Champion: candidate, version 1" in exported.run_stages()
    study = cxrgate.Study(folder)
    assert "transplant_share" in set(study.audit("candidate")["metric"])
    assert "the largest difference was" in (folder / "outputs/dossiers/candidate.html").read_text()

    film = hospital / "films/h-00000-0.dcm"
    code = """
import sys, cxrgate
scores = cxrgate.predict(cxrgate.load_model(sys.argv[1]), sys.argv[2]).scores
print(len(scores), "torch" in sys.modules)
"""
    alone = [sys.executable, "-c", code, folder / "outputs/bundles/candidate", film]
    assert subprocess.check_output(alone, text=True).split() == ["1", "False"]

    mlflow.set_tracking_uri(exported.tracking_uri)
    try:
        served = mlflow.pyfunc.load_model("models:/study@champion")
    finally:
        mlflow.set_tracking_uri(None)
    answer = served.predict(pd.DataFrame({"image": [film.read_bytes()]}))
    wanted = cxrgate.predict(BY_HAND, film).scores["score"][0]
    assert answer.to_dict("list") == {"cardiomegaly": [pytest.approx(wanted, abs=1e-5)]}

    # The champion is run from its own bundle, with its own preprocessing.
    change_model(exported, expected=None, outputs=[None, "cardiomegaly", None])
    exported.run_stages("bundle")
    checks = cxrgate.Study(folder).verdict("candidate").checks
    assert [check.outcome for check in checks if check.gate == "noninferiority"] == ["fail"]
    assert study.registry.status().champion.version == 1

    bundle = folder / "outputs/bundles/candidate"
    support.cxrgate("predict", film, "--model", bundle, "--out", folder / "result", "--overlays")
    assert len(list(folder.glob("result/overlays/*.png"))) == 1
    (bundle / "files/model.onnx.data").write_bytes(b"other")
    with pytest.raises(InputError, match="is not the file that this bundle was exported with"):
        cxrgate.load_model(bundle)


@pytest.mark.parametrize("batch", ["any", 1, 4])
def test_the_declared_preprocessing_and_order_are_applied_at_any_batch_size(tmp_path, batch):
    model = opened(write_onnx(tmp_path / "model.onnx", batch=batch))
    assert model.findings == ["cardiomegaly", "effusion"]
    assert model.predict(IMAGES) == pytest.approx(scores_by_hand(IMAGES)[:, [0, 2]], abs=1e-5)


def test_preprocessing_crops_inverts_and_scales_in_that_order():
    given = {"size": 2, "resize": 4, "range": [-10, 10], "invert": True, "layout": "channels_last"}
    images = np.pad([[[0, 0.25], [0.5, 1]]], [(0, 0), (1, 1), (1, 1)])
    assert Preprocessing(**given).apply(images).tolist() == [[[[10], [5]], [[0], [-10]]]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preprocessing": {"size": 64}}, r"shape \(any, 3, 32, 32\), .* gives \(any, 3, 64, 64\)"),
        ({"preprocessing": {"layout": "channels_last"}}, r"gives \(any, 32, 32, 3\)"),
        ({"preprocessing": {"channels": 1}}, "mean and std need one value"),
        ({"preprocessing": {"range": [1, 0]}}, "set invert"),
        ({"preprocessing": {"resize": 16}}, "resize cannot be smaller"),
        ({"outputs": ["effusion"]}, r"shape \(5, 3\) for 5 films, and `outputs` names 1"),
        ({"outputs": ["mass", "Mass", None]}, '"mass" twice'),
        ({"output_name": "logit"}, 'Did you mean "logits"'),
        ({"recipe": {}}, "is not trained"),
    ],
)
def test_a_wrong_declaration_is_named(file, settings, message):
    with pytest.raises(InputError, match=message):
        opened(file, **settings).predict(IMAGES)


def test_a_checkpoint_given_as_onnx_is_sent_to_the_right_way_in(tmp_path):
    (tmp_path / "model.pt").write_bytes(b"PK\x03\x04 a zip file")
    with pytest.raises(InputError, match=r"(?s)cannot be loaded as ONNX.*`architecture: python`"):
        opened(tmp_path / "model.pt")


def test_without_onnxruntime_the_extra_is_named(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match="its `onnx` extra"):
        opened(file)


def test_outputs_that_lack_a_finding_stop_the_study_before_any_film_is_read(exported):
    change_model(exported, outputs=["heart", None, "effusion"])
    with pytest.raises(InputError, match=r"no output for cardiomegaly\. It has: heart, effusion"):
        exported.run_stages(last="configure")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"outputs": OUTPUTS[::-1]}, "Correct the order of its outputs"),
        ({"preprocessing": {"mean": [0], "std": [1]}}, r"match with .* mean: \[0.485"),
        ({"preprocessing": {"invert": True}}, "match with .* invert: false"),
        ({"activation": "none"}, "match with .* activation: sigmoid"),
    ],
)
def test_expected_scores_show_what_is_wrong(file, hospital, tmp_path, settings, cause):
    expected = write_expected(tmp_path / "expected", hospital)
    assert "On 6 films" in check_expected(opened(file), expected, 1e-4)
    with pytest.raises(InputError, match=f"(?s)is expected.*{cause}"):
        check_expected(opened(file, **settings), expected, 0.02)


def test_nearly_constant_scores_stop_a_study(exported):
    change_model(exported, preprocessing=PREPROCESSING | {"range": [0, 0.004]})
    with pytest.raises(InputError, match=r"models\.candidate: .* nearly constant"):
        exported.run_stages(last="predict")


def test_a_sigmoid_applied_twice_gets_a_warning(films, caplog):
    def twice(images):
        return 1 / (1 + np.exp(-scores_by_hand(images[:, ::2, ::2])))

    check_spread(cxrgate.from_function(twice, findings=["a", "b", "c"], size=64), films, origin="m")
    assert "sigmoid applied twice" in caplog.text
