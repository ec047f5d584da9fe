import pytest

from cxrgate.deployment.predict import find_films
from cxrgate.errors import InputError
from cxrgate.imaging import intake
from cxrgate.imaging.framing import Framing
from tests.support import cxrgate, write_picture


def test_one_folder_names_films_from_itself_and_several_paths_as_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a/1.png", "a/out/overlays/000001_1.png", "b/1.png"):
        write_picture(tmp_path / name)
    a, b = (path.relative_to(tmp_path) for path in (tmp_path / "a", tmp_path / "b"))
    overlays = [a / "out/overlays/000001_1.png"]
    assert list(find_films([a], apart_from=overlays)) == ["1.png"]
    assert list(find_films([a, b, b / "1.png"], apart_from=overlays)) == ["a/1.png", "b/1.png"]


def test_a_file_past_the_limit_is_refused_undecoded(tmp_path):
    with (tmp_path / "huge.dcm").open("wb") as file:
        file.truncate(100 * intake.MAX_BYTES)
    assert intake.admit_file(tmp_path / "huge.dcm", Framing(64))[0].reason == "too large"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("nowhere", "there is no bundle.json there"),
        ("models:/name", "names no version"),
        ("models:/name@champion", "no mlflow.db here"),
    ],
)
def test_a_model_that_is_not_there_is_named(tmp_path, monkeypatch, model, message):
    monkeypatch.chdir(tmp_path)
    write_picture(tmp_path / "film.png")
    with pytest.raises(InputError, match=message):
        cxrgate("predict", "film.png", "--model", model, "--out", "out")
    assert [path.name for path in tmp_path.iterdir()] == ["film.png"]
