"""What a PACS, a zip from Windows or a small disk brings along with the films."""

import errno
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import ExifTags, Image
from pydicom import Dataset, uid

from cxrgate import cli
from cxrgate.data.files import replacing
from cxrgate.datasets.folder import (
    STAMP_FILE,
    load_signatures,
    refuse_linked_folders,
    save_cohort,
    warn_of_films_outside,
)
from cxrgate.deployment.predict import find_films
from cxrgate.errors import InputError
from cxrgate.imaging.framing import Framing
from cxrgate.imaging.intake import Admitted, admit_file
from tests.support import ROOT, ingest_from, reasons_of, store_of, write_dicom, write_picture

CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ConversionType": "WSD"}
GREY = np.dstack([np.arange(1200).reshape(30, 40) % 256] * 3)
MARKED = GREY.copy()
MARKED[3, 5:20] = 255, 0, 0
MISNAMED = os.fsdecode(b"r\xf6ntgen")


def coded(value, meaning):
    code = Dataset()
    code.CodeValue, code.CodeMeaning = value, meaning
    return {"ViewCodeSequence": [code]}


def in_colour(pixels):
    return {"stored": pixels, "photometric": "RGB", "bits": 8}


BY_REASON = {
    None: [
        {"ViewPosition": "PA", "SeriesDescription": "Thorax p.a. + lat."},
        {"SeriesDescription": "Thorax p.a. + lat."},
        {"SeriesDescription": "Chest portable L"},
        {"SeriesDescription": "Chest L"} | coded("R-10206", "a.-p."),
        {"SeriesDescription": "Lateral"} | coded("1", "postero-anterior"),
        {"SeriesDescription": "Tórax AP decúbito supino, décubitus dorsal"},
        {"SeriesDescription": "Low dose chest", "Modality": "CR"} | CAPTURE,
        {"PresentationIntentType": "FOR PRESENTATION", "ImageType": ["DERIVED", "PRIMARY"]},
        in_colour(GREY) | CAPTURE,
    ],
    "lateral": [
        coded("399173006", "links anliegend"),
        coded("1", "left lateral") | {"ViewPosition": "PA"},
        {"ViewPosition": "UNKNOWN", "SeriesDescription": "Thorax seitlich"},
    ],
    "other projection": [
        {"ViewPosition": "RLO"},
        {"ViewPosition": "LLD"},
        {"SeriesDescription": "Chest AP lordotic"},
        coded("1", "right anterior oblique"),
    ],
    "not a chest": [{"Modality": "US", "NumberOfFrames": 40}],
    "for processing": [
        {"PresentationIntentType": "FOR PROCESSING", "ViewPosition": "PA"},
        {"SOPClassUID": uid.DigitalXRayImageStorageForProcessing},
    ],
    "not a radiograph": [
        {"Modality": "DOC", "PatientID": ""},
        CAPTURE | {"ConversionType": "SD"},
        {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]},
        CAPTURE | {"SeriesDescription": "Dose report for Secret"},
        CAPTURE | {"SeriesDescription": "AI results", "ViewPosition": "PA"},
        {"SeriesDescription": "Chest PA, bone suppressed"},
        in_colour(GREY) | CAPTURE | {"ImageType": ["DERIVED", "SECONDARY"]},
        in_colour(MARKED),
    ],
}


def ingest_by_accession(folder, *numbers, **options):
    rows = "".join(f"{number},1\n" for number in numbers)
    (folder / "labels.csv").write_text("accession_number,effusion\n" + rows)
    return ingest_from(folder, join="accession_number", **options)


def test_ingest_and_predict_set_aside_the_same_files_and_none_is_a_fault(tmp_path):
    study, expected = {"AccessionNumber": "A1", "PatientID": "P1"}, {}
    for reason, examples in BY_REASON.items():
        for tags in examples:
            expected[write_dicom(tmp_path / str(len(expected)), **study | tags).name] = reason
    for kind in (uid.XRayRadiationDoseSRStorage, uid.GrayscaleSoftcopyPresentationStateStorage):
        report = Dataset()
        report.update(study | {"SOPClassUID": kind, "SOPInstanceUID": "1.2"})
        report.save_as(tmp_path / kind.keyword, implicit_vr=True, enforce_file_format=True)
        expected[kind.keyword] = "not a radiograph"

    ingested = ingest_by_accession(tmp_path, "A1", max_rejected_share=0)
    assert dict.fromkeys(ingested.images["path"]) | reasons_of(ingested) == expected
    assert "SECRET" not in ingested.rejected.to_csv().upper()
    for name, reason in expected.items():
        film = admit_file(tmp_path / name, Framing(16))[0]
        assert (None if isinstance(film, Admitted) else film.reason) == reason


def test_a_box_finds_the_one_film_among_a_studys_files(tmp_path):
    study = {"AccessionNumber": "A1", "PatientID": "P1"}
    write_dicom(tmp_path / "film", **study, **coded("272479007", ""))
    write_dicom(tmp_path / "raw", PresentationIntentType="FOR PROCESSING", **study)
    (tmp_path / "boxes.csv").write_text(
        "image_id,finding,x_min,y_min,x_max,y_max\nA1,effusion,1,1,9,9\n"
    )
    cohort = ingest_by_accession(tmp_path, "A1", boxes={"sheet": "boxes.csv"})
    assert (cohort.boxes["image_id"].item(), cohort.images["view"].item()) == ("film", "PA")


def test_a_study_with_two_films_and_no_view_gets_a_warning(tmp_path, caplog):
    for name, view in {"a1": "", "a2": "", "b1": "PA", "b2": "AP", "c1": ""}.items():
        write_dicom(tmp_path / name, AccessionNumber=name[0], PatientID=name[0], ViewPosition=view)
    ingested = ingest_by_accession(tmp_path, *"abc")
    assert "in 1 studies, a film with no view" in caplog.text
    assert ingested.notes[0].endswith("not all with a frontal view: 1.")

    caplog.clear()
    (tmp_path / "labels.csv").write_text("path,patient_id,effusion,view\na1,a,1,PA\na2,a,1,AP\n")
    ingest_from(tmp_path)
    assert "no view" not in caplog.text


def test_a_window_that_was_passed_over_is_reported(tmp_path, caplog):
    window = {"WindowCenter": 60_000, "WindowWidth": 100}
    write_dicom(tmp_path / "a", AccessionNumber="a", PatientID="a", **window)
    assert ingest_by_accession(tmp_path, "a").notes[0].endswith("too few grey levels: 1.")
    assert isinstance(admit_file(tmp_path / "a", Framing(16))[0], Admitted)
    assert "a: its window left too few grey levels" in caplog.text


def test_an_issuer_tells_two_patients_apart_and_never_cuts_one_in_two(tmp_path, caplog):
    films = [("a", "7", "North"), ("b", "7", "South"), ("c", "8", "North"), ("d", "8", "")]
    for name, patient, issuer in films:
        tags = {"AccessionNumber": name, "PatientID": patient, "IssuerOfPatientID": issuer}
        write_dicom(tmp_path / name, **tags)
    images = ingest_by_accession(tmp_path, *"abcd").images
    assert images["patient_id"].tolist() == ["7^^^NORTH", "7^^^SOUTH", "8", "8"]
    assert "several patients" not in caplog.text


def test_a_rows_labels_never_go_to_two_patients_who_share_its_number(tmp_path):
    for name, number in zip("abcde", "abcdd", strict=True):
        write_dicom(tmp_path / name, AccessionNumber=number, PatientID=name)
    write_dicom(tmp_path / "a2", AccessionNumber="a", PatientID="A")
    shared = "number of several patients"
    assert reasons_of(ingest_by_accession(tmp_path, *"abcd")) == {"d": shared, "e": shared}

    rows = "".join(f"{name},{name},1\n" for name in "abcd")
    (tmp_path / "labels.csv").write_text(f"accession_number,patient_id,effusion\n{rows}")
    assert reasons_of(ingest_from(tmp_path, join="accession_number")) == {"e": shared}


def test_boxes_are_turned_upright_with_their_film(tmp_path):
    write_dicom(tmp_path / "a", PatientOrientation=["L", "F"])
    write_dicom(tmp_path / "b", PatientOrientation=["F", "R"])
    (tmp_path / "labels.csv").write_text("path,patient_id,nodule\na,a,1\nb,b,1\n")
    rows = "a,nodule,1,2,11,6\nb,nodule,1,2,11,6\n"
    (tmp_path / "boxes.csv").write_text(f"image_id,finding,x_min,y_min,x_max,y_max\n{rows}")
    cohort = ingest_from(tmp_path, boxes={"sheet": "boxes.csv"})
    assert cohort.images[["width", "height"]].to_numpy().tolist() == [[40, 30], [30, 40]]
    assert cohort.boxes.iloc[:, 2:].to_numpy().tolist() == [[1, 2, 11, 6], [24, 1, 28, 11]]


def test_boxes_drawn_without_regard_to_exif_orientation_are_refused(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(GREY.astype(np.uint8)).save(tmp_path / "a.jpg", exif=exif)
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 40, "height": 30}],
        "categories": [{"id": 1, "name": "nodule"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [5, 4, 10, 10]}],
    }
    (tmp_path / "annotations.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"a\.jpg is 30 x 40 when upright"):
        ingest_from(tmp_path, "coco")


def test_a_name_in_another_encoding_is_listed_with_its_bytes_spelled_out(tmp_path):
    for name in "abc":
        write_dicom(tmp_path / name, AccessionNumber=name, PatientID=name)
    (tmp_path / "c").rename(tmp_path / MISNAMED)
    spelled = r"r\xf6ntgen"
    assert reasons_of(ingest_by_accession(tmp_path, *"ab")) == {spelled: "not in the label table"}
    assert reasons_of(ingest_by_accession(tmp_path, *"abc")) == {spelled: "name not in UTF-8"}
    rows = "path,patient_id,effusion\na,1,1\nb,2,1\nröntgen,3,1\n"
    (tmp_path / "labels.csv").write_text(rows, encoding="utf-8")
    assert reasons_of(ingest_from(tmp_path)) == {spelled: "name not in UTF-8"}
    assert admit_file(find_films([tmp_path])[spelled], Framing(16))[0].reason == "name not in UTF-8"


def test_a_reader_that_lists_such_a_name_itself_names_the_file(tmp_path):
    write_picture(tmp_path / "effusion/a.png")
    shutil.copy(tmp_path / "effusion/a.png", tmp_path / f"effusion/{MISNAMED}.png")
    with pytest.raises(InputError, match=r"r\\xf6ntgen.png: the name is not in UTF-8"):
        ingest_from(tmp_path, "folders")


def test_films_that_dvc_would_not_version_are_pointed_out(tmp_path, caplog):
    source = tmp_path / "site"
    write_picture(tmp_path / "disk/a.png")
    write_picture(source / "films/b.png")
    (source / "films/a.png").symlink_to(tmp_path / "disk/a.png")
    (source / "alias").symlink_to(source / "films")
    refuse_linked_folders(source)
    (source / "films/more").symlink_to(tmp_path / "disk")
    with pytest.raises(InputError, match="films/more is a link to a folder"):
        refuse_linked_folders(source)
    warn_of_films_outside(source, [source / "films/b.png", source / "../disk/a.png"])
    assert "1 films, such as" in caplog.text


def test_signatures_of_another_decoder_are_not_searched_in_silence(tmp_path, caplog):
    write_dicom(tmp_path / "a", AccessionNumber="a", PatientID="a")
    save_cohort(ingest_by_accession(tmp_path, "a"), store_of(tmp_path), out := tmp_path / "out")
    load_signatures(out)
    assert "Ingest it again" not in caplog.text
    (out / STAMP_FILE).unlink()
    assert len(load_signatures(out)) == 1
    assert "Ingest it again" in caplog.text


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_full_disk_is_one_message_that_names_the_file(tmp_path, monkeypatch, wrapped):
    def save():
        try:
            with replacing(tmp_path / "table"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            if wrapped:
                raise RuntimeError("unexpected position") from error
            raise

    monkeypatch.setattr(cli, "app", save)
    with pytest.raises(SystemExit, match=r"No space left.*table'.\nFree some space"):
        cli.main()


def test_git_ignores_where_the_docs_put_patients_data(tmp_path):
    private = [
        *("inbox/IM1", "export/films/1.png", "results/overlays/1.png", "result/verdict.json"),
        *("reports.csv", "vendor.xlsx", "study.log", "pipelines/nih/study.log", "data/raw/a/1"),
        "truth.html",
    ]
    public = ["params.yaml", "dvc.lock", "data/raw/a.dvc", "docs/results.md", "tests/a/truth.csv"]
    shutil.copy(ROOT / ".gitignore", tmp_path)
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    command = ["git", "check-ignore", *private, *public]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == private


def test_a_selection_takes_a_value_however_it_is_spelled(tmp_path):
    for name in "abc":
        write_dicom(tmp_path / name)
    rows = "a,a,1,Female\nb,b,0,f\nc,c,0,Male\n"
    (tmp_path / "labels.csv").write_text(f"path,patient_id,effusion,sex\n{rows}")
    assert ingest_from(tmp_path, only={"sex": ["F"]}).images["path"].tolist() == ["a", "b"]


def test_every_film_that_stops_the_run_is_named(tmp_path):
    (tmp_path / "labels.csv").write_text("path,patient_id,effusion\na,a,1\nb,b,0\nc,c,0\n")
    with pytest.raises(InputError, match=r'a: no such file.+The others: "b", "c"'):
        ingest_from(tmp_path)


def test_no_sheet_clears_a_film_whose_header_says_that_it_has_text(tmp_path):
    write_dicom(tmp_path / "a", BurnedInAnnotation="YES")
    (tmp_path / "labels.csv").write_text(
        "path,patient_id,effusion,Burned In Annotation\na,a,1,NO\n"
    )
    assert ingest_from(tmp_path).images["burned_in_annotation"].tolist() == ["YES"]
