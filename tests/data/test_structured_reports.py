"""Reports as cxrgate writes them, and in the other shapes that highdicom can write."""

import shutil

import numpy as np
import pandas as pd
import pydicom
import pytest
from highdicom import sr
from pydicom import uid

import cxrgate
from cxrgate.data.inputs import Layout
from cxrgate.data.structured_reports import read_reports
from cxrgate.data.tables import CORNERS
from cxrgate.errors import InputError
from cxrgate.models.imported.scores import ScoresArchitecture
from tests.deployment.support import champion, score, write_film
from tests.support import ingest_from

PTX = sr.CodedConcept("RID5352", "RADLEX", "PTX")
LEFT, RIGHT = (sr.CodedConcept(side, "99ACME", f"Fluid, {side}") for side in "LR")
CERTAINTY = sr.CodedConcept("111012", "DCM", "Certainty of Finding")
QUALITY = sr.CodedConcept("Q", "99ACME", "Quality score")
LENGTH = sr.CodedConcept("410668003", "SCT", "Length")
PERCENT, PLAIN, MM = (sr.CodedConcept(unit, "UCUM", unit) for unit in ("%", "1", "mm"))
CODES = {"pneumothorax": "RADLEX:RID5352", "effusion": ["99ACME:L", "99ACME:R"]}


def film_in(folder, name, **tags):
    filing = dict.fromkeys(["PatientName", "PatientBirthDate", "PatientSex", "StudyID"], "")
    filing |= {
        "Modality": "CR",
        "StudyTime": "",
        "ReferringPhysicianName": "",
        "AccessionNumber": f"A{name}",
    }
    return pydicom.dcmread(write_film(folder / f"{name}.dcm", **filing | tags))


def whole_film(*numbers, finding=None):
    """A group that names no image, so the report's evidence says which film it is of."""
    measurements = [sr.Measurement(*number) for number in numbers]
    tracking = sr.TrackingIdentifier(identifier="group")
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking, finding_type=finding, measurements=measurements
    )


def region(film, finding, shape, points, percent):
    source = sr.SourceImageForRegion.from_source_image(film)
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(identifier="region"),
        sr.ImageRegion(shape, np.array(points, float), source),
        finding_type=finding,
        measurements=[sr.Measurement(LENGTH, 31, MM), sr.Measurement(CERTAINTY, percent, PERCENT)],
    )


def write_report(path, film, *groups):
    device = sr.DeviceObserverIdentifyingAttributes(uid.generate_uid())
    observer = sr.ObserverContext(sr.CodedConcept("121007", "DCM", "Device"), device)
    procedure = sr.CodedConcept("399208008", "SCT", "Plain chest X-ray")
    content = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=observer), procedure, groups
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    uids = uid.generate_uid(), 1, uid.generate_uid(), 1
    sr.ComprehensiveSR([film], content[0], *uids, manufacturer="Acme").save_as(path)
    return path


def as_a_study_reads(source, films, findings, **settings):
    names = sorted(path.name for path in films.glob("*.dcm"))
    labels = pd.DataFrame({"path": names, "patient_id": names} | dict.fromkeys(findings, 0))
    labels.to_csv(films / "labels.csv", index=False)
    entry = {"architecture": "scores", "source": source} | settings
    config = ScoresArchitecture.parse(entry, origin="m")
    assert config.files(source)
    return config.read(source, "site", ingest_from(films, findings=findings), findings)


def test_our_own_reports_give_back_the_scores_and_the_boxes_on_upright_films(tmp_path):
    turns = {"0.dcm": ["L", "F"], "1.dcm": ["R", "F"], "2.dcm": ["F", "L"]}
    films = {
        name: write_film(tmp_path / "films" / name, PatientOrientation=turn)
        for name, turn in turns.items()
    }
    score(films, tmp_path / "vendor/site")
    read = as_a_study_reads(
        tmp_path / "vendor",
        tmp_path / "films",
        ["effusion", "fracture"],
        columns={"fracture": "Fracture of bone"},
    )
    scores = read.scores.pivot(index="image_id", columns="finding", values="score")
    assert scores.to_dict("list") == {"effusion": [0.9] * 3, "fracture": [0.2] * 3}
    drawn, marks = cxrgate.predict(champion(), films).boxes, read.detections.sort_values("image_id")
    assert marks["image_id"].tolist() == drawn["image_id"].tolist() == list(turns)
    columns = [*CORNERS, "score"]
    assert marks[columns].to_numpy() == pytest.approx(drawn[columns].to_numpy(), abs=1e-4)


@pytest.mark.parametrize("join", ["image_id", "accession_number"])
def test_a_vendors_regions_in_percent_are_read_by_its_codes(tmp_path, join):
    film = film_in(tmp_path / "films", 0)
    write_report(
        tmp_path / "vendor/site/2026/SR000001",
        film,
        region(film, LEFT, "CIRCLE", [[10, 12], [13, 16]], 40),
        region(film, RIGHT, "ELLIPSE", [[20, 10], [36, 10], [28, 7], [28, 13]], 70),
        region(film, PTX, "POLYLINE", [[1, 2], [9, 3], [4, 8], [1, 2]], 90),
        whole_film((CERTAINTY, 55, PERCENT), finding=PTX),
    )
    settings = {"columns": CODES, "join": join}
    read = as_a_study_reads(tmp_path / "vendor", tmp_path / "films", list(CODES), **settings)
    assert read.scores.to_numpy().tolist() == [
        ["0.dcm", "pneumothorax", 0.55],
        ["0.dcm", "effusion", 0.7],
    ]
    assert read.detections[[*CORNERS, "score"]].to_numpy().tolist() == [
        [1, 2, 9, 8, 0.9],
        [5, 7, 15, 17, 0.4],
        [20, 7, 36, 13, 0.7],
    ]


def test_evaluate_gives_a_folder_of_reports_the_figures_of_the_same_table(tmp_path):
    table = pd.DataFrame({"image_id": [f"A{row}" for row in range(8)]})
    truth = table.assign(pneumothorax=[0, 0, 0, 1, 0, 1, 1, 1])
    table["pneumothorax"] = np.arange(8) / 8
    for row, given in enumerate(table["pneumothorax"]):
        film = film_in(tmp_path / "films", row)
        write_report(tmp_path / f"sr/{row}.dcm", film, whole_film((PTX, given, PLAIN)))
    columns = {"image_id": "AccessionNumber", "pneumothorax": "RADLEX:RID5352"}
    by_accession = truth.rename(columns={"image_id": "AccessionNumber"})
    from_reports = cxrgate.evaluate(by_accession, {"m": tmp_path / "sr"}, columns=columns)
    from_table = cxrgate.evaluate(truth, {"m": table})
    pd.testing.assert_frame_equal(from_reports.metrics, from_table.metrics)
    assert from_reports.metrics.query("metric == 'auc'")["estimate"].tolist() == [15 / 16]


@pytest.fixture
def film(tmp_path):
    return film_in(tmp_path / "films", 0)


def test_of_two_numbers_that_may_be_the_score_one_must_be_named(tmp_path, film):
    numbers = (QUALITY, 1, PLAIN), (CERTAINTY, 20, PERCENT)
    write_report(tmp_path / "sr/a.dcm", film, whole_film(*numbers, finding=PTX))
    with pytest.raises(InputError, match=r"99ACME:Q \(Quality score\), DCM:111012"):
        read_reports(tmp_path / "sr", Layout())
    tables = read_reports(tmp_path / "sr", Layout.of({"score": "DCM:111012"}))
    assert tables.scores.frame.to_numpy().tolist() == [[film.SOPInstanceUID, "ptx", 0.2]]


def test_a_report_may_be_sent_twice_but_not_with_another_score(tmp_path, film):
    first = write_report(tmp_path / "sr/a.dcm", film, whole_film((PTX, 0.2, PLAIN)))
    shutil.copy(first, tmp_path / "sr/b.dcm")
    assert len(read_reports(tmp_path / "sr", Layout()).scores.frame) == 1
    write_report(tmp_path / "sr/b.dcm", film, whole_film((PTX, 0.3, PLAIN)))
    with pytest.raises(InputError, match=r"a\.dcm and .*b\.dcm give one film different scores"):
        read_reports(tmp_path / "sr", Layout())


@pytest.mark.parametrize("lost", [3, 200, 1500])
def test_a_report_that_was_cut_short_is_named(tmp_path, film, lost):
    report = write_report(tmp_path / "sr/a.dcm", film, whole_film((PTX, 0.2, PLAIN)))
    report.write_bytes(report.read_bytes()[:-lost])
    with pytest.raises(InputError, match=r"a\.dcm is a damaged report"):
        read_reports(tmp_path / "sr", Layout())


def test_a_folder_of_films_is_no_folder_of_reports(tmp_path, film):
    with pytest.raises(InputError, match="has no measurement report"):
        read_reports(tmp_path / "films", Layout())


def test_a_finding_that_no_code_is_mapped_to_is_refused_with_those_on_offer(tmp_path, film):
    write_report(tmp_path / "vendor/site/a.dcm", film, whole_film((PTX, 0.2, PLAIN)))
    with pytest.raises(InputError, match=r"no scores for pneumothorax\. It has: ptx"):
        as_a_study_reads(tmp_path / "vendor", tmp_path / "films", ["pneumothorax"])
