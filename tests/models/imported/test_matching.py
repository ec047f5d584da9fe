"""An imported model's ids, thresholds and framing, as a study meets them."""

import json

import pandas as pd
import pytest

import cxrgate
from cxrgate.errors import InputError
from cxrgate.models.imported.scores import ScoresArchitecture
from cxrgate.registry.pyfunc import _load_pyfunc
from tests import support
from tests.models.imported.conftest import PREPROCESSING, change_model, scores_by_hand, with_films
from tests.support import ingest_from, write_picture

STUDIES = ["CheXpert-v1.0/valid/patient64541/study1", "CheXpert-v1.0/valid/patient64542/study1"]
FILMS = [
    f"{STUDIES[0]}/view1_frontal.jpg",
    f"{STUDIES[1]}/view1_frontal.jpg",
    f"{STUDIES[1]}/view2_frontal.jpg",
    f"{STUDIES[1]}/view3_lateral.jpg",
]


@pytest.mark.parametrize(
    ("given", "scores"),
    [
        ({"Study": STUDIES, "Pleural Effusion": [0.7, 0.4]}, [0.7, 0.4, 0.4]),
        ({"Path": STUDIES, "Pleural Effusion": [0.7, 0.4]}, [0.7, 0.4, 0.4]),
        ({"Path": FILMS, "Pleural Effusion": [0.7, 0.4, 0.5, 0.9]}, [0.7, 0.4, 0.5]),
    ],
)
def test_chexperts_prediction_files_meet_its_reader(tmp_path, given, scores):
    for film in FILMS:
        write_picture(tmp_path / "set" / film)
    labels = pd.DataFrame({"Path": FILMS, "Pleural Effusion": [0, 1, 1, 1]})
    labels.to_csv(tmp_path / "set/valid.csv", index=False)
    pd.DataFrame(given).to_csv(tmp_path / "site.csv", index=False)
    cohort = ingest_from(tmp_path / "set", "chexpert", ["effusion"])
    config = ScoresArchitecture.parse({"architecture": "scores", "source": "."}, origin="m")
    read = config.read(tmp_path, "site", cohort, ["effusion"])
    assert read.scores["image_id"].tolist() == cohort.images["image_id"].tolist()
    assert read.scores["score"].tolist() == scores
    assert read.unlisted is None


def test_other_ids_stop_a_study_before_any_model_is_exported(vendor):
    table = vendor.folder / "data/raw/vendor/site.csv"
    table.write_text(table.read_text().replace("ACC", "Study "))
    with pytest.raises(InputError, match="If its table has other ids"):
        vendor.run_stages(last="split")


def test_a_threshold_in_percent_is_refused_once_a_run_shows_the_scale(tmp_path, hospital):
    study = with_films(tmp_path / "study", "python", hospital, thresholds={"cardiomegaly": 15})
    (study.folder / "models/candidate/model.py").write_text("""
import cxrgate
def load():
    return cxrgate.from_function(lambda films: films[:, 5, 4], findings=["cardiomegaly"], size=16)
""")
    with pytest.raises(InputError, match="and its threshold is 15"):
        study.run_stages(last="predict")


def test_a_study_a_server_and_a_partner_frame_a_film_as_the_model_asks(exported, hospital):
    framing, folder = {"fit": "pad", "values": "stored"}, exported.folder
    change_model(exported, preprocessing=PREPROCESSING | framing)
    exported.run_stages(last="predict")
    study, bundle = cxrgate.Study(folder), folder / "outputs/bundles/candidate"
    cohort, scores = study.cohort("site"), study.predictions("candidate", "site").scores["score"]

    def by_hand(**settings):
        model = cxrgate.from_function(scores_by_hand, findings=[*"abc"], size=32, **settings)
        return cxrgate.predict(model, cohort).scores.query("finding == 'a'")["score"].tolist()

    assert scores.tolist() == pytest.approx(by_hand(**framing), abs=1e-5)
    assert scores.tolist() != pytest.approx(by_hand(), abs=1e-3)
    film = pd.DataFrame({"image": [cohort.film_paths()[0].read_bytes()]})
    assert _load_pyfunc(str(bundle)).predict(film).iloc[0, 0] == pytest.approx(scores[0], abs=1e-5)
    support.cxrgate(
        "partner", hospital / "labels.csv", "--model", bundle, "--out", folder / "p.json"
    )
    (run,) = json.loads((folder / "p.json").read_text())["runs"]
    assert sorted(run["scores"]["cardiomegaly"]) == pytest.approx(sorted(scores), abs=1e-4)
