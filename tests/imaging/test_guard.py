import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cxrgate
from cxrgate.imaging.guard import FEWEST_FILMS, FilmGuard
from cxrgate.imaging.radiograph import read_radiograph, resize_for_model
from cxrgate.models.manifest import Manifest


@pytest.fixture(scope="module")
def chests(shared):
    paths = sorted((shared / "data/nih/images").iterdir())[::8]
    return np.stack([resize_for_model(read_radiograph(path), 128) for path in paths])


@pytest.fixture(scope="module")
def guard(chests):
    return FilmGuard.fit(200, chests.__getitem__)


def test_turned_and_inverted_films_are_marked_and_good_ones_are_not(guard, chests):
    unseen = chests[200:]
    assert guard.marks(unseen).mean() < 0.05
    for spoiled in (255 - unseen, *(np.rot90(unseen, turns, (1, 2)) for turns in (1, 2, 3))):
        assert guard.marks(spoiled).mean() > 0.95


def test_too_few_films_give_no_guard():
    assert FilmGuard.fit(FEWEST_FILMS - 1, lambda _: np.eye(64, dtype=np.uint8)) is None


def test_a_guard_travels_in_the_bundle_and_an_old_bundle_has_none(guard, chests, stored, caplog):
    bundle, films = stored / "study/outputs/bundles/chexnet", stored / "films"
    films.mkdir()
    Image.fromarray(chests[200]).save(films / "good.png")
    Image.fromarray(chests[200].T).save(films / "turned.png")
    before = cxrgate.predict(cxrgate.load_model(bundle, study=stored / "study"), films)
    assert before.images["unfamiliar"].isna().all()

    manifest = Manifest.load(bundle / "bundle.json")
    manifest.model_copy(update={"guard": guard}).save(bundle / "bundle.json")
    after = cxrgate.predict(cxrgate.load_model(bundle, study=stored / "study"), films)
    assert after.images["unfamiliar"].tolist() == [0, 1]
    assert "such as turned.png" in caplog.text
    pd.testing.assert_frame_equal(after.scores, before.scores)


def test_ingest_warns_of_a_film_unlike_the_rest_and_keeps_it(chests, tmp_path, caplog):
    names = [f"{number}.png" for number in range(120)]
    for number, name in enumerate(names):
        film = {5: 255 - chests[5], 7: chests[7].T}.get(number, chests[number])
        Image.fromarray(film).save(tmp_path / name)
    sheet = pd.DataFrame({"path": names, "patient_id": names, "mass": [0, 1] * 60})
    sheet.to_csv(tmp_path / "labels.csv", index=False)
    cohort = cxrgate.ingest(tmp_path / "labels.csv", findings=["mass"], out=tmp_path / "out")
    assert len(cohort.images) == len(names)
    assert set(pd.read_csv(tmp_path / "out/unfamiliar.csv")["image_id"]) == {"5.png", "7.png"}
    assert "look unlike the others" in caplog.text
