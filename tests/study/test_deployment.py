"""The champion at work: through `cxrgate predict`, and behind `mlflow models serve`."""

import base64
import shutil
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
import requests
from PIL import Image

from cxrgate import Study, predict
from cxrgate.errors import InputError
from cxrgate.imaging.intake import MAX_BYTES
from cxrgate.imaging.radiograph import read_radiograph
from tests.servers import blocks_of, serving, with_our_programs
from tests.support import cxrgate, free_port, write_dicom

CHAMPION = "models:/synthetic-demo@champion"
FILMS = [f"films/hospital_b-0000{number}-0.dcm" for number in range(4)]


def evaluated(workspace, model, table):
    rows = pd.read_parquet(
        workspace.folder / f"outputs/predictions/{model}/hospital_b/{table}.parquet"
    )
    return rows[rows["image_id"].isin(FILMS)].reset_index(drop=True)


def champion_of(workspace):
    return workspace.mlflow.get_model_version_by_alias("synthetic-demo", "champion")


@pytest.fixture
def inbox(finished, tmp_path):
    (tmp_path / "inbox/films").mkdir(parents=True)
    for name in FILMS:
        shutil.copy(finished.folder / "data/raw/hospital_b" / name, tmp_path / "inbox" / name)
    return tmp_path / "inbox"


@pytest.mark.parametrize("model", ["chexnet", "chexdet"])
def test_predict_agrees_with_the_evaluation_and_lists_what_it_cannot_score(
    finished, inbox, tmp_path, model
):
    write_dicom(inbox / "side.dcm", ViewPosition="LL")
    write_dicom(inbox / "blank.dcm", np.zeros((30, 40)))
    (inbox / "=text.dcm").write_text("no film")
    bundle, out = finished.folder / "outputs/bundles" / model, tmp_path / "out"
    cxrgate("predict", inbox, "--model", bundle, "--out", out, "--overlays")

    for table in ("scores", "detections"):
        expected = evaluated(finished, model, table)
        found = pd.read_parquet(out / f"{table}.parquet")[expected.columns]
        pd.testing.assert_frame_equal(found, expected, atol=1e-3)
    assert pd.read_csv(out / "rejected.csv").set_index("image_id")["reason"].to_dict() == {
        "'=text.dcm": "not an image",
        "blank.dcm": "blank",
        "side.dcm": "lateral",
    }
    assert len(list(out.glob("overlays/*.png"))) == len(FILMS)

    written = {path: path.read_bytes() for path in [*out.glob("scores.*"), *out.rglob("*.png")]}
    for folder in (out, tmp_path / "new"):
        with pytest.raises(InputError, match=r"No film could be scored \(1 lateral"):
            cxrgate("predict", inbox / "side.dcm", "--model", bundle, "--out", folder)
    assert {path: path.read_bytes() for path in written} == written
    assert [path.name for path in tmp_path.glob("new/*.csv")] == ["rejected.csv"]


def test_predict_records_which_version_the_champion_was(finished, inbox, tmp_path, monkeypatch):
    monkeypatch.chdir(finished.folder)
    said = cxrgate("predict", inbox, "--model", CHAMPION, "--out", tmp_path)
    assert "passed the gates for: cardiomegaly" in said
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert set(scores["model_version"]) == {
        f"models:/synthetic-demo/{champion_of(finished).version}"
    }
    called = scores.dropna(subset="decision")
    assert (called["decision"] == (called["score"] >= called["threshold"])).all()
    assert len(called[called["finding"] == "cardiomegaly"]) == len(FILMS)


@pytest.fixture
def served(finished):
    """Start the server with the manual's own command."""
    port = free_port()
    *_, start, curl = (block.replace("5001", str(port)) for block in blocks_of("deployment.md"))
    options = {"shell": True, "cwd": finished.folder, "env": with_our_programs({})}
    with serving(start, lambda: urlopen(f"http://127.0.0.1:{port}/ping"), **options):
        yield f"http://127.0.0.1:{port}/invocations", curl


def test_the_server_agrees_with_the_evaluation_and_outlives_bad_input(finished, inbox, served):
    url, curl = served

    def post(content):
        film = {"image": base64.b64encode(content).decode()}
        return requests.post(url, json={"dataframe_records": [film]})

    def saved_as(kind, pixels):
        Image.fromarray(pixels).save(content := BytesIO(), kind)
        return content.getvalue()

    for content, cause in [
        (b"no film", "not an image"),
        (write_dicom(inbox / "side.dcm", ViewPosition="LL").read_bytes(), "lateral"),
        (saved_as("PNG", np.zeros((30, 40), np.uint8)), "blank"),
        (bytes(MAX_BYTES + 1), "too large"),
    ]:
        reply = post(content)
        assert reply.status_code == 400
        assert f"image 0: {cause}" in reply.json()["message"]

    scores = evaluated(finished, champion_of(finished).tags["model"], "scores")
    expected = scores.pivot(index="image_id", columns="finding", values="score")
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(post, [(inbox / name).read_bytes() for name in FILMS * 3]))
    for name, reply in zip(FILMS * 3, replies, strict=True):
        assert reply.json()["predictions"] == [pytest.approx(dict(expected.loc[name]), abs=1e-5)]

    picture = np.rint(255 * read_radiograph(inbox / FILMS[0])).astype(np.uint8)
    # A picture is stretched and a DICOM film is windowed, so each has scores of its own.
    model = Study(finished.folder).model(champion_of(finished).tags["model"])
    for kind in ("PNG", "JPEG"):
        (path := inbox / f"picture.{kind}").write_bytes(saved_as(kind, picture))
        (found,) = post(path.read_bytes()).json()["predictions"]
        here = predict(model, [path]).scores.set_index("finding")["score"]
        assert found == pytest.approx(dict(here), abs=1e-5)
    assert '{"predictions": [{"cardiomegaly": 0.' in finished.run(curl)

    films = [b"no film", (inbox / FILMS[0]).read_bytes()]
    records = [{"image": base64.b64encode(film).decode()} for film in films]
    reply = requests.post(url, json={"dataframe_records": records, "params": {"details": True}})
    refused, scored = reply.json()["predictions"]
    assert (refused["refused"]["reason"], refused["scores"]) == ("not an image", None)
    assert scored["scores"] == pytest.approx(dict(expected.loc[FILMS[0]]), abs=1e-5)
    assert scored["decisions"]["cardiomegaly"] in (0, 1)
