"""DICOM results, checked by dciodvfy and sent to dcmtk's storescp on 127.0.0.1."""

import shutil
import socketserver
import subprocess
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import highdicom
import numpy as np
import pandas as pd
import pydicom
import pytest

from cxrgate import InputError, predict
from cxrgate.data.findings import DEFAULT_FINDINGS
from cxrgate.deployment import sending
from cxrgate.deployment.dicom import write_results
from cxrgate.imaging.radiograph import read_radiograph
from tests.deployment.support import (
    BOX,
    SuspiciousGuard,
    champion,
    pacs,
    score,
    send,
    write_film,
    write_films,
)
from tests.support import cxrgate, free_port, write_picture

MARK = (255, 176, 0)
CHAMPION = "models:/synthetic-stored@champion"


def results_of(films, folder, model=None):
    scored = predict(model := model or champion(), films)
    return write_results(scored, model, folder / "dicom").set_index("image_id")


def complaints_about(path):
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy, of dicom3tools, is not installed")
    said = subprocess.run(["dciodvfy", path], capture_output=True, errors="replace").stderr
    assert "ComprehensiveSR" in said or "SCImage" in said
    return [line for line in said.splitlines() if line.startswith("Error")]


@contextmanager
def storescp(folder, port, *options):
    """Hand it each connection, as inetd does: by itself it would listen on every interface."""
    # It is found beside another of dcmtk's programs, since pynetdicom has a storescp too.
    if not (dcmdump := shutil.which("dcmdump")):
        pytest.skip("dcmtk is not installed. .ci/run installs it.")
    folder.mkdir(exist_ok=True)
    # Unique names, so that an object that came twice would be there twice.
    command = [Path(dcmdump).with_name("storescp"), "--inetd", "+uf", "-od", folder]
    children = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            children.append(subprocess.Popen([*command, *options], stdin=self.request))
            children[-1].wait()

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = True

    with Server(("127.0.0.1", port), Handler) as server:
        Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield children
        finally:
            server.shutdown()
            for child in children:
                child.kill()


def received(folder):
    return sorted(pydicom.dcmread(path).SOPInstanceUID for path in folder.iterdir())


def test_real_films_give_valid_objects_or_are_refused_by_name(shared, tmp_path):
    films = {path.name: path for path in (shared / "data/dicom").iterdir() if path.is_file()}
    listing = results_of(films, tmp_path)
    assert listing["refusal"].pop("CR-MONO1-10-chest") == "it has no PatientID"
    for name, row in listing.drop("CR-MONO1-10-chest").iterrows():
        report, picture = (tmp_path / "dicom" / row[kind] for kind in ("report", "picture"))
        film = read_radiograph(films[name])
        height, width = film.shape
        box = BOX * [width, height, width, height] / 64

        (region,) = highdicom.sr.srread(report).content.get_planar_roi_measurement_groups()
        assert region.roi.value[[0, 2]].ravel() == pytest.approx(box, abs=0.01)
        shown = pydicom.dcmread(picture).pixel_array[:height, :width]
        is_grey = np.ptp(shown, axis=2) == 0
        assert np.abs(shown[..., 0] / 255 - film)[is_grey].max() < 1 / 255
        # Across the box's middle, clear of its label.
        drawn, (x, y) = (shown == MARK).all(axis=2), ((box[:2] + box[2:]) / 2).astype(int)
        columns, rows = np.flatnonzero(drawn[y]), np.flatnonzero(drawn[:, int(box[2]) - 9])
        assert [columns[0], rows[0], columns[-1] + 1, rows[-1] + 1] == pytest.approx(box, abs=1)
        assert drawn[y, x] == 0
        assert complaints_about(report) == complaints_about(picture) == []


def calls_in(report):
    return {
        evaluation.name.meaning: evaluation.value.meaning
        for group in report.content.get_image_measurement_groups()
        for evaluation in group.get_qualitative_evaluations()
    }


def texts_in(report):
    return " ".join(element.value for element in report.iterall() if element.keyword == "TextValue")


def objects_of(film, folder, model=None):
    row = results_of({"a": film}, folder, model).loc["a"]
    report, picture = (folder / "dicom" / row[kind] for kind in ("report", "picture"))
    assert complaints_about(report) == complaints_about(picture) == []
    return highdicom.sr.srread(report), pydicom.dcmread(picture)


def test_a_film_that_was_not_assessed_says_why_and_gives_no_score_or_box(tmp_path):
    model = champion(guard=SuspiciousGuard())
    report, picture = objects_of(write_film(tmp_path / "a.dcm"), tmp_path, model)
    assert set(calls_in(report).values()) == {"Not Attempted"}
    assert "Not assessed: the film is unlike those" in texts_in(report)
    assert not {"NumericValue", "GraphicData"} & {element.keyword for element in report.iterall()}
    assert not (picture.pixel_array == MARK).all(axis=2).any()


def test_every_default_finding_has_a_standard_code(tmp_path):
    class Everything:
        findings, size, thresholds = DEFAULT_FINDINGS, 8, dict.fromkeys(DEFAULT_FINDINGS, 0.5)

        def predict(self, images):
            return np.ones((1, len(self.findings)))

    model = champion(Everything(), findings=DEFAULT_FINDINGS)
    groups = objects_of(write_film(tmp_path / "a.dcm"), tmp_path, model)[0].content
    calls = [group.get_qualitative_evaluations() for group in groups.get_image_measurement_groups()]
    assert [call.name.scheme_designator for (call,) in calls] == ["SCT"] * len(DEFAULT_FINDINGS)


@pytest.mark.parametrize(("orientation", "shape"), [("LF", [2000, 1000]), ("FR", [500, 1000])])
def test_results_keep_the_name_the_issuers_the_time_zone_and_the_pixels_shape(
    tmp_path, orientation, shape
):
    issuer = pydicom.Dataset()
    issuer.UniversalEntityID, issuer.UniversalEntityIDType = "1.2.3", "ISO"
    kept = {
        "PatientName": "Shiken^Ichi=試験\u3000一",
        "IssuerOfPatientID": "NORTH",
        "IssuerOfPatientIDQualifiersSequence": [issuer],
        "IssuerOfAccessionNumberSequence": [issuer],
        "TimezoneOffsetFromUTC": "+0900",
    }
    film = write_film(
        tmp_path / "a.dcm",
        SpecificCharacterSet=["", "ISO 2022 IR 87"],
        ImagerPixelSpacing=[0.2, 0.1],
        PatientOrientation=list(orientation),
        **kept,
    )
    report, picture = objects_of(film, tmp_path)
    for result in (report, picture):
        assert {keyword: result.get(keyword) for keyword in kept} == kept
    assert picture.PixelAspectRatio == shape


def test_a_report_has_the_approved_findings_the_version_and_the_notices(tmp_path):
    odd = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë", "PatientSex": "W"}
    film = write_film(tmp_path / "film.dcm", PatientBirthDate="19400231", **odd)
    row = results_of({"a": film}, tmp_path).loc["a"]
    source, report = pydicom.dcmread(film), highdicom.sr.srread(tmp_path / "dicom" / row["report"])
    assert calls_in(report) == {"Pleural effusion": "Positive", "Fracture of bone": "Negative"}
    assert len(report.content.get_planar_roi_measurement_groups()) == 1
    for words in ("models:/demo/7", "For research only"):
        assert words in texts_in(report)
    for name in row[["report", "picture"]]:
        result = pydicom.dcmread(tmp_path / "dicom" / name)
        for keyword in ("PatientID", "PatientName", "StudyInstanceUID", "AccessionNumber"):
            assert result[keyword] == source[keyword]
        assert complaints_about(tmp_path / "dicom" / name) == []


@pytest.mark.filterwarnings("ignore:.*(Invalid value|value length)")
def test_a_film_that_could_be_misfiled_gets_no_objects(tmp_path):
    write_picture(tmp_path / "in/picture.png")
    write_film(tmp_path / "in/bad uid", StudyInstanceUID="1.02.x")
    write_film(tmp_path / "in/long accession", AccessionNumber="A" * 17)
    write_film(tmp_path / "in/one uid", StudyInstanceUID="1.2.3", SeriesInstanceUID="1.2.3")
    write_film(tmp_path / "in/private", SOPClassUID="1.2.3.4")
    changed = write_film(tmp_path / "in/replaced")
    scored = predict(champion(), tmp_path / "in")
    write_film(changed, PatientID="another")
    assert write_results(scored, champion(), tmp_path / "dicom")["refusal"].tolist() == [
        "its StudyInstanceUID is not valid DICOM",
        "its AccessionNumber is not valid DICOM",
        "its study, series and instance do not each have their own UID",
        "it is no DICOM file with a SOPInstanceUID",
        "its SOPClassUID is no standard image's",
        "its file has changed since it was scored",
    ]
    assert list((tmp_path / "dicom").iterdir()) == []


def test_no_film_is_given_the_results_of_another_with_its_uid(tmp_path):
    uids = {"SOPInstanceUID": "1.2.3.1", "StudyInstanceUID": "1.2.3.2"}
    films = {name: write_film(tmp_path / name, PatientID=name, **uids) for name in ("A1", "B2")}
    refusals = set(results_of(films, tmp_path)["refusal"])
    assert refusals == {"a different file has the same SOPInstanceUID"}
    for patient, film in films.items():
        report = results_of({patient: film}, tmp_path).loc[patient, "report"]
        assert pydicom.dcmread(tmp_path / "dicom" / report).PatientID == patient


@pytest.mark.parametrize(
    "tags",
    [
        {"PatientName": "Müller".encode()},
        {"PatientName": "Müller".encode("latin-1"), "SpecificCharacterSet": "ISO_IR 192"},
    ],
)
def test_a_name_whose_letters_are_in_doubt_is_not_copied(tmp_path, tags):
    listing = results_of([write_film(tmp_path / "film.dcm", **tags)], tmp_path)
    assert listing["refusal"].tolist() == ["its PatientName is not valid DICOM"]


@pytest.mark.processes
def test_a_pacs_that_stops_midway_gets_the_rest_later_and_nothing_twice(tmp_path, monkeypatch):
    films = write_films(tmp_path, 3)
    score(films, out := tmp_path / "out")
    port, archive = free_port(), tmp_path / "pacs"
    with pytest.raises(InputError, match=r"cannot be reached\.\nIt took 0 objects, and 6 wait"):
        send(out, port)
    with storescp(archive, port, "--refuse"), pytest.raises(InputError, match="refused"):
        send(out, port)

    deliver, outcomes = sending._deliver, []

    def killing_the_server_and_then_filling_its_disk(*arguments):
        outcomes.append(deliver(*arguments))
        if len(outcomes) == 2:
            processes[0].kill()
            processes[0].wait()
        if outcomes.count("") == 3 and archive.exists():
            archive.rename(tmp_path / "away")
        return outcomes[-1]

    with storescp(archive, port) as processes, monkeypatch.context() as patch:
        patch.setattr(sending, "_deliver", killing_the_server_and_then_filling_its_disk)
        with pytest.raises(InputError, match=r"(?s)status A700.*It took 3 objects, and 3 wait"):
            send(out, port)
    (tmp_path / "away").rename(archive)

    with storescp(archive, port):
        assert "3 objects sent" in send(out, port)
        score(films, out)
        assert "0 objects sent" in send(out, port)
    again = results_of(films, tmp_path / "elsewhere")[["report", "picture"]].to_numpy().ravel()
    assert received(archive) == sorted(name.removesuffix(".dcm") for name in again)


def test_an_object_that_is_unwelcome_or_damaged_is_named_and_holds_up_no_other(tmp_path):
    films = write_films(tmp_path, 3)
    score(films, out := tmp_path / "out")
    (unwelcome, cut), (held, _), _ = pd.read_csv(out / "dicom.csv")[["report", "picture"]].values
    (out / "dicom" / cut).write_bytes((out / "dicom" / cut).read_bytes()[:-100])
    answers = {unwelcome: None, held: 0x0111}
    with pacs(lambda name: answers.get(f"{name}.dcm", 0xB000)) as (port, stored):
        with pytest.raises(InputError, match="It took 4 objects, and 2 wait") as error:
            send(out, port)
        damaged, aborted, warned, _ = str(error.value).splitlines()
        assert (cut[:30] in damaged, unwelcome[:30] in aborted) == (True, True)
        assert "3 objects with the warning B000 (coercion" in warned

        answers.clear()
        score(films, out)
        assert "2 objects sent" in send(out, port)
    assert len(stored) == len(set(stored)) == 6


@pytest.mark.processes
def test_predict_sends_and_never_scores_what_it_made(stored, monkeypatch):
    monkeypatch.chdir(stored / "study")
    film = write_film(Path("in/a.dcm"), AcquisitionDate="20260303", AcquisitionTime="0915")
    with pytest.raises(InputError, match="did not come from the registry"):
        cxrgate("predict", "in", "--model", "outputs/bundles/chexnet", "--out", "no", "--dicom")
    options, port = ("--model", CHAMPION, "--out"), free_port()
    with storescp(Path("in/pacs"), port, "+xi"):
        address = f"PACS@127.0.0.1:{port}"
        said = cxrgate("predict", "in", *options, "in/first", "--overlays", "--send", address)
    assert "2 objects sent" in said
    assert "no guard" in said

    cxrgate("predict", "in", *options, "second")
    scores, source = pd.read_parquet("second/scores.parquet"), pydicom.dcmread(film)
    assert set(scores["sop_instance_uid"]) == {source.SOPInstanceUID}
    assert scores.loc[0, "study_instance_uid"] == source.StudyInstanceUID
    assert scores.loc[0, "accession_number"] == "A1"
    assert scores.loc[0, "time"] == pd.Timestamp("2026-03-03 09:15")
    assert pd.read_csv("second/rejected.csv")["reason"].tolist() == ["made by cxrgate"] * 5

    cxrgate("predict", write_film(Path("late.dcm")), *options, "in/first", "--dicom")
    assert "No such version" in cxrgate("recall", "in/first")
    cxrgate("registry", "rollback", "--reason", "It drifted")
    with pytest.raises(InputError, match="was rolled back"):
        cxrgate("predict", "in", "--model", scores.loc[0, "model_version"], "--out", "3", "--dicom")
    # From anywhere, since the record says where the model came from.
    monkeypatch.chdir(stored)
    with pytest.raises(InputError, match=r"rolled back\.\nIt took 0 objects, and 2 wait"):
        cxrgate("send", "study/in/first", "--to", address)
    assert "sent 2 objects, into 1 studies" in cxrgate("recall", "study/in/first")
    recalled = pd.read_csv("study/in/first/recall.csv")
    assert set(recalled["study_instance_uid"]) == {source.StudyInstanceUID}


@pytest.mark.parametrize(
    ("address", "title"),
    [("127.0.0.1:104", "A"), ("PACS@127.0.0.1:70000", "A"), ("PACS@127.0.0.1:104", "A" * 17)],
)
def test_a_faulty_address_is_named(address, title):
    with pytest.raises(InputError, match=r"is no (address|AE title)"):
        sending.Pacs.at(address, title)


def test_a_reports_box_is_on_the_stored_pixels_of_a_film_that_was_turned(tmp_path):
    # Upright, it is 30 wide and 40 high.
    film = write_film(tmp_path / "a.dcm", PatientOrientation=["F", "R"])
    report = tmp_path / "dicom" / results_of({"a": film}, tmp_path).loc["a", "report"]
    (region,) = highdicom.sr.srread(report).content.get_planar_roi_measurement_groups()
    left, top, right, bottom = BOX * [30, 40, 30, 40] / 64
    assert region.roi.value[[0, 2]].ravel() == pytest.approx([top, 30 - right, bottom, 30 - left])
