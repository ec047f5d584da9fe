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
from pydicom import uid

from cxrgate import InputError, ModelOutput, predict
from cxrgate.deployment import sending
from cxrgate.deployment.dicom import write_results
from cxrgate.imaging.radiograph import read_radiograph
from tests.support import cxrgate, free_port, write_dicom, write_picture

MARK = (255, 176, 0)
BOX = np.array([8, 32, 28, 56])
CHAMPION = "models:/synthetic-stored@champion"


class Detector:
    """It always calls an effusion and a mass, and only the first of those is approved."""

    findings, size, version = ("effusion", "mass", "fracture"), 64, "models:/demo/7"
    approved_findings = ("effusion", "fracture")
    thresholds = dict.fromkeys(findings, 0.5)

    def predict(self, images):
        boxes = [[*BOX, 0.9, 0], [1, 1, 9, 9, 0.9, 1], [40, 4, 50, 9, 0.2, 2]]
        return ModelOutput([[0.9, 0.9, 0.2]] * len(images), [boxes] * len(images))


def write_film(path, **tags):
    uids = {f"{level}InstanceUID": uid.generate_uid() for level in ("Study", "Series")}
    filing = {"PatientID": "0417", "AccessionNumber": "A1", "StudyDate": "20260302"}
    return write_dicom(path, **uids | filing | tags)


def results_of(films, folder, model=None):
    scored = predict(model := model or Detector(), films)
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


def test_a_report_has_the_approved_findings_the_version_and_the_notices(tmp_path):
    class Guard:
        def marks(self, films):
            return np.ones(len(films), bool)

    model = Detector()
    model.guard = Guard()
    odd = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë", "PatientSex": "W"}
    film = write_film(tmp_path / "film.dcm", PatientBirthDate="19400231", **odd)
    row = results_of({"a": film}, tmp_path, model).loc["a"]
    source, report = pydicom.dcmread(film), highdicom.sr.srread(tmp_path / "dicom" / row["report"])
    calls = {
        evaluation.name.meaning: evaluation.value.meaning
        for group in report.content.get_image_measurement_groups()
        for evaluation in group.get_qualitative_evaluations()
    }
    assert calls == {"Pleural effusion": "Positive", "Fracture": "Negative"}
    assert len(report.content.get_planar_roi_measurement_groups()) == 1
    texts = " ".join(one.value for one in report.iterall() if one.keyword == "TextValue")
    for words in ("models:/demo/7", "For research only", "unlike those"):
        assert words in texts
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
    scored = predict(Detector(), tmp_path / "in")
    write_film(changed, PatientID="another")
    assert write_results(scored, Detector(), tmp_path / "dicom")["refusal"].tolist() == [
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
    films = {one: write_film(tmp_path / one, PatientID=one, **uids) for one in ("A1", "B2")}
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
    films = [write_film(tmp_path / f"{number}.dcm") for number in range(3)]
    results_of(films, tmp_path)
    port, pacs = free_port(), tmp_path / "pacs"
    command = "send", tmp_path, "--to", f"PACS@127.0.0.1:{port}"
    with pytest.raises(InputError, match=r"cannot be reached\. It took 0 objects, and 6 wait"):
        cxrgate(*command)
    with storescp(pacs, port, "--refuse"), pytest.raises(InputError, match="refused"):
        cxrgate(*command)

    stored = sending._stored

    def killing_the_server_after_two(*arguments):
        for count, outcome in enumerate(stored(*arguments), start=1):
            yield outcome
            if count == 2:
                processes[0].kill()
                processes[0].wait()

    with storescp(pacs, port) as processes, monkeypatch.context() as patch:
        patch.setattr(sending, "_stored", killing_the_server_after_two)
        with pytest.raises(InputError, match=r"stopped answering\. It took 2 objects, and 4 wait"):
            cxrgate(*command)

    def as_if_the_disk_were_full(*arguments):
        for outcome in stored(*arguments):
            yield outcome
            if pacs.exists():
                pacs.rename(tmp_path / "away")

    with storescp(pacs, port), monkeypatch.context() as patch:
        patch.setattr(sending, "_stored", as_if_the_disk_were_full)
        with pytest.raises(InputError, match=r"status A700\. It took 1 objects, and 3 wait"):
            cxrgate(*command)
    (tmp_path / "away").rename(pacs)

    with storescp(pacs, port):
        assert "3 objects sent" in cxrgate(*command)
        results_of(films, tmp_path)
        assert "0 objects sent" in cxrgate(*command)
    again = results_of(films, tmp_path / "elsewhere")[["report", "picture"]].to_numpy().ravel()
    assert received(pacs) == sorted(name.removesuffix(".dcm") for name in again)


@pytest.mark.processes
def test_predict_sends_and_never_scores_what_it_made(stored, monkeypatch):
    monkeypatch.chdir(stored / "study")
    film = write_film(Path("in/a.dcm"), AcquisitionDate="20260303", AcquisitionTime="0915")
    with pytest.raises(InputError, match="not known to have any"):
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

    cxrgate("registry", "rollback", "--reason", "It drifted")
    with pytest.raises(InputError, match="not known to have any"):
        cxrgate("predict", "in", "--model", scores.loc[0, "model_version"], "--out", "3", "--dicom")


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
