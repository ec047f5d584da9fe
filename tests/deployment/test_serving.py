import subprocess
import sys
from importlib.metadata import Distribution

import pandas as pd
import pytest

from cxrgate import InputError, Study, load_model, predict
from cxrgate.registry import fetch
from cxrgate.registry.pyfunc import _load_pyfunc
from cxrgate.registry.wheel import write_wheel

CHAMPION = "models:/synthetic-stored@champion"


def test_the_server_agrees_with_predict_and_learns_of_a_rollback(stored, monkeypatch):
    monkeypatch.chdir(stored / "study")
    study = Study(".")
    bundle = study.paths.bundles / study.registry.status().champion.model
    film = min(study.paths.raw.glob("away/films/*"))
    request = pd.DataFrame({"image": [b"no film", film.read_bytes()]})
    monkeypatch.setattr(fetch, "SECONDS_TO_TRUST", 0)
    reply = (server := _load_pyfunc(str(bundle))).predict(request, {"details": True})
    refused, scored = reply.to_dict("records")
    assert (refused["refused"]["reason"], refused["scores"]) == ("not an image", None)
    expected = predict(load_model(CHAMPION, study=study.folder), film)
    calls = expected.scores.set_index("finding")
    assert scored["scores"] == pytest.approx(calls["score"].to_dict())
    assert scored["decisions"] == calls["decision"].dropna().to_dict()
    assert (list(scored["decisions"]), list(scored["notes"])) == (["effusion"], ["cardiomegaly"])
    assert scored["boxes"] == expected.boxes.drop(columns="image_id").to_dict("records")

    study.registry.rollback("A drill")
    later = server.predict(request, {"details": True}).iloc[1]
    assert (later["scores"], later["decisions"]) == (scored["scores"], {})
    assert later["notes"]["effusion"] == "not assessed: the model was rolled back"

    monkeypatch.setenv("CXRGATE_DEVICE", "gpu")
    with pytest.raises(InputError, match="CXRGATE_DEVICE"):
        _load_pyfunc(str(bundle))


@pytest.mark.processes
def test_the_wheel_in_a_version_installs_with_its_plug_ins_and_dependencies(tmp_path):
    site = tmp_path / "site"
    options = "--quiet", "--no-index", "--no-deps", "--no-compile", "--target", site
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, write_wheel(tmp_path)], check=True
    )
    installed = Distribution.at(next(site.glob("cxrgate-*.dist-info")))
    assert "chexnet" in installed.entry_points.select(group="cxrgate.architectures").names
    assert any(needed.startswith("pydicom") for needed in installed.requires)
    assert (site / "cxrgate/registry/pyfunc.py").is_file()
