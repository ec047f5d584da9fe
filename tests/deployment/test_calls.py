import hashlib
from datetime import datetime

import numpy as np
import pytest

from cxrgate import InputError, from_function, predict
from tests.deployment.support import Detector, SuspiciousGuard, champion, write_film
from tests.support import write_picture


def calls_of(scored):
    table = scored.scores.set_index("finding")
    return table["decision"].dropna().to_dict(), table["note"].to_dict()


def test_a_champion_calls_only_what_it_passed_for_and_every_score_stands(tmp_path):
    scored = predict(champion(), write_film(tmp_path / "a.dcm"))
    decisions, notes = calls_of(scored)
    assert decisions == {"effusion": 1, "fracture": 0}
    assert notes["mass"] == "not assessed: the model did not pass the gates for this finding"
    assert scored.scores["score"].tolist() == [0.9, 0.9, 0.2]
    assert scored.boxes["finding"].tolist() == ["effusion"]


def test_boxes_need_their_own_gate(tmp_path):
    scored = predict(champion(localised=()), write_film(tmp_path / "a.dcm"))
    assert (calls_of(scored)[0]["effusion"], len(scored.boxes), len(scored.detections)) == (1, 0, 3)


@pytest.mark.parametrize(
    ("model", "tags", "reason"),
    [
        (Detector(), {}, "did not come from the registry"),
        (champion(refusal="the model was rolled back"), {}, "rolled back"),
        (champion(guard=SuspiciousGuard()), {}, "unlike those"),
        (champion(ages=(40, 79)), {"PatientAge": "039Y"}, "only on ages 40 to 79"),
        (champion(ages=(40, 79)), {"PatientAge": "080Y"}, "only on ages 40 to 79"),
        (champion(ages=(40, 79)), {"PatientAge": "058M"}, "only on ages 40 to 79"),
        (champion(ages=(40, 79)), {"PatientBirthDate": "20200101"}, "only on ages 40 to 79"),
        (champion(), {"PatientAge": "002Y"}, "is a child"),
        (champion(views=["PA"]), {"ViewPosition": "AP"}, "no AP films"),
    ],
)
def test_no_call_is_made_outside_an_approval(tmp_path, model, tags, reason):
    scored = predict(model, write_film(tmp_path / "a.dcm", **tags))
    decisions, notes = calls_of(scored)
    assert (decisions, len(scored.boxes)) == ({}, 0)
    assert reason in notes["effusion"]


@pytest.mark.parametrize(
    "tags",
    [
        {"PatientAge": "040Y", "ViewPosition": "PA"},
        {"PatientBirthDate": "19460601"},
        {"PatientBirthDate": "19000101"},
        {},
    ],
)
def test_a_film_within_the_approval_or_silent_on_it_is_called(tmp_path, tags):
    model = champion(ages=(40, 79), views=["PA"])
    assert calls_of(predict(model, write_film(tmp_path / "a.dcm", **tags)))[0]["effusion"] == 1


def test_a_merged_finding_takes_its_best_part_and_no_threshold_gives_no_decision(tmp_path):
    class Parts:
        findings, size = ("nodule", "mass", "edema"), 8

        def predict(self, images):
            return [[0.2, 0.6, 0.9]]

    write_picture(tmp_path / "a.png")
    Parts.thresholds = {"nodule": 0.5, "mass": 0.7, "nodule_or_mass": 0.6}
    model = champion(Parts(), findings=[*Parts.findings, "nodule_or_mass"])
    decisions, notes = calls_of(predict(model, tmp_path / "a.png"))
    assert decisions == {"nodule": 0, "mass": 0, "nodule_or_mass": 1}
    assert "no threshold" in notes["edema"]


def test_a_patients_hash_depends_on_a_key_that_only_its_owner_can_read(tmp_path, monkeypatch):
    films = [write_film(tmp_path / f"{n}.dcm", PatientID=name) for n, name in enumerate("778")]

    def hashes(key):
        monkeypatch.setenv("CXRGATE_KEY_FILE", str(tmp_path / key))
        return predict(Detector(), films).images["patient_id"].tolist()

    first, again, other = hashes("ours")
    assert first == again != other
    assert hashlib.sha256(b"\\7").hexdigest()[:12] not in first
    assert hashes("theirs")[0] != first == hashes("ours")[0]
    assert (tmp_path / "ours").stat().st_mode & 0o077 == 0
    (tmp_path / "empty").touch()
    with pytest.raises(InputError, match="too short"):
        hashes("empty")


@pytest.mark.parametrize(
    "tags",
    [
        {"AcquisitionDateTime": "00010101010101.000000+0000"},
        {"AcquisitionDate": "19000101"},
        {"AcquisitionDate": "29991231"},
        {"AcquisitionTime": "211503.250000"},
    ],
)
def test_a_date_that_cannot_be_gives_way_to_the_studys(tmp_path, tags):
    scored = predict(Detector(), write_film(tmp_path / "a.dcm", StudyTime="1015", **tags))
    assert scored.images["time"].tolist() == [datetime(2026, 3, 2, 10, 15)]


def test_a_film_that_is_still_being_copied_is_refused_and_a_collimated_one_is_not(tmp_path):
    pixels = np.random.default_rng(0).integers(1, 4096, (128, 128))
    y, x = np.mgrid[:128, :128]
    fields = {"level": y < 90, "round": np.hypot(y - 50, x - 64) < 50}
    fields |= {f"tilted {slope}": y + slope * x < 90 for slope in (-0.2, -0.02, 0.02, 0.3)}
    for name, field in fields.items():
        write_film(tmp_path / name, pixels * field)
    write_film(tmp_path / "part", pixels * (128 * y + x < 90 * 128 + 50))
    model = from_function(lambda films: films.mean(axis=(1, 2)), findings=["mass"], size=8)
    rejected = predict(model, tmp_path).rejected
    assert rejected[["image_id", "reason"]].to_numpy().tolist() == [["part", "incomplete"]]
