import sys

import pytest

from cxrgate import Study
from cxrgate.errors import InputError
from cxrgate.models.network_model import try_network
from tests.support import ROOT, cxrgate, read_params, tiny_model, write_params


@pytest.fixture
def without_detectron2(monkeypatch):
    # Python's own way of marking a module as absent.
    monkeypatch.setitem(sys.modules, "detectron2", None)


def test_a_new_study_has_the_checkouts_graph_and_params(tmp_path):
    cxrgate("init", tmp_path / "study")
    for name in ("dvc.yaml", "params.yaml", ".dvc/config"):
        assert (tmp_path / "study" / name).read_bytes() == (ROOT / name).read_bytes()


@pytest.mark.usefixtures("without_detectron2")
def test_without_detectron2_init_writes_torchvision_and_says_so(tmp_path):
    assert "detectron2 is not installed" in cxrgate("init", tmp_path)
    assert read_params(tmp_path)["models"]["chexdet"]["engine"] == "torchvision"


@pytest.mark.usefixtures("without_detectron2")
def test_nothing_else_switches_engine():
    with pytest.raises(InputError, match=r"m\.engine: .+ detectron2, which is not installed"):
        try_network(tiny_model("chexdet"), 2, origin="m")


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    with pytest.raises(InputError, match="is not empty"):
        cxrgate("init", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_demonstration_shows_its_phantoms_and_no_film_that_takes_their_place(tmp_path):
    cxrgate("init", tmp_path)
    assert Study(tmp_path).config.cohorts_on_show == ["hospital_a", "hospital_b"]
    params = read_params(tmp_path)
    params["cohorts"]["hospital_b"]["source"] = "data/raw/real"
    write_params(tmp_path, params)
    assert Study(tmp_path).config.cohorts_on_show == ["hospital_a"]
    write_params(tmp_path, params | {"phantoms": {}})
    assert Study(tmp_path).config.cohorts_on_show == []


@pytest.mark.parametrize("kind", ["scores", "onnx", "python"])
def test_a_template_asks_what_an_imported_model_was_trained_on(tmp_path, kind):
    cxrgate("init", tmp_path, "--for", kind)
    (model,) = read_params(tmp_path)["models"].values()
    assert model["trained_on"] is None


@pytest.mark.parametrize("kind", ["films", "scores", "onnx", "python"])
def test_a_study_of_ones_own_has_no_demonstration_to_delete(tmp_path, kind):
    said = cxrgate("init", tmp_path / "St Mary's 2025", "--for", kind)
    study = Study(tmp_path / "St Mary's 2025")
    assert (study.name, study.config.notice) == ("St-Mary-s-2025", None)
    for cohort in study.config.cohorts.values():
        assert (study.folder / cohort.source).is_dir()
        assert str(cohort.source) in said


def test_a_study_of_films_has_the_recipes_of_the_nih_study(tmp_path):
    cxrgate("init", tmp_path / "labels", "--for", "films")
    assert "boxes.csv" in cxrgate("init", tmp_path / "boxes", "--for", "films", "--boxes")
    nih = read_params(ROOT / "pipelines/nih")["models"]
    for folder, names in {"labels": ["chexnet"], "boxes": ["chexnet", "chexdet"]}.items():
        assert read_params(tmp_path / folder)["models"] == {name: nih[name] for name in names}
    assert Study(tmp_path / "boxes").config.cohorts["home"].boxes
    assert "#+" not in (tmp_path / "boxes/params.yaml").read_text()
    with pytest.raises(InputError, match="Add --for films"):
        cxrgate("init", tmp_path / "vendor", "--for", "scores", "--boxes")
