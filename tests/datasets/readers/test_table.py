import pandas as pd
import pytest

from cxrgate.errors import InputError
from tests.support import cxrgate, ingest_from, labels_of, reasons_of, write_dicom, write_picture

BOXES = "image_id,finding,x_min,y_min,x_max,y_max\n"
WITH_BOXES = {"boxes": {"sheet": "boxes.csv"}}


@pytest.fixture
def export(tmp_path):
    for name in "ab":
        write_picture(tmp_path / "films" / f"{name}.png")
    return tmp_path


def test_sheets_as_people_save_them_give_the_same_cohort(export):
    (export / "labels.csv").write_text(
        "path,patient_id,effusion,sex,age\nfilms/a.png,007,1,F,4.5\nfilms/b.png,7,0,M,60\n"
    )
    (export / "boxes.csv").write_text(BOXES + "films/a.png,effusion,1.5,2,9,9\n")
    clean = ingest_from(export, **WITH_BOXES)

    (export / "labels.csv").write_text(
        "\ufeffExport\r\n\r\n Path ;Patient ID;EFFUSION;Sex;Age\r\n"
        "Films\\A.PNG; 007 ;TRUE;female;4,5\r\n;;\r\n.\\films\\b.png;7;0,0;m;60,0\r\n"
    )
    (export / "boxes.csv").write_text(BOXES.replace(",", ";") + "FILMS\\a.png;Effusion;1,5;2;9;9\n")
    for ours, theirs in zip(ingest_from(export, **WITH_BOXES).tables, clean.tables, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)


def test_columns_values_and_box_terms_can_be_mapped(export):
    (export / "pacs.csv").write_text("File,MRN,Fluid,path\na.png,1,Seen,x\nb.png,2,unsure,y\n")
    (export / "roi.csv").write_text(
        "File,Type,x_min,y_min,x_max,y_max\na.png,Pleural fluid,1,1,9,9\na.png,Tube,1,1,5,5\n"
    )
    boxes = {"sheet": "roi.csv", "columns": {"image_id": "File", "finding": "Type"}}
    options = {
        "sheet": "pacs.csv",
        "images": "films",
        "columns": {"path": "File", "patient_id": "MRN", "effusion": "Fluid"},
        "values": {"seen": 1, "unsure": None},
    }
    with pytest.raises(InputError, match='"Pleural fluid" is not a finding'):
        ingest_from(export, boxes=boxes, **options)
    boxes["findings"] = {"pleural fluid": "effusion", "Tube": None}
    cohort = ingest_from(export, boxes=boxes, **options)
    assert cohort.images["path"].tolist() == ["films/a.png", "films/b.png"]
    assert labels_of(cohort, "effusion") == [1, -1]
    assert cohort.boxes["finding"].tolist() == ["effusion"]


def test_uncertain_and_blank_labels_follow_the_stated_policy(export):
    (export / "labels.csv").write_text("path,patient_id,effusion\nfilms/a.png,1,-1\nfilms/b.png,2,")
    with pytest.raises(InputError, match='row 2, column "effusion": "-1" is not a label'):
        ingest_from(export)
    ingested = ingest_from(export, uncertain="positive", blank="negative")
    assert labels_of(ingested, "effusion") == [1, 0]
    assert ingested.notes == ["A blank label is negative.", "An uncertain label is positive."]


@pytest.mark.parametrize(
    ("column", "message"), [("ward", "no column for any of"), ("efusion", "none for effusion")]
)
def test_a_sheet_with_no_finding_is_refused(export, column, message):
    (export / "labels.csv").write_text(f"path,patient_id,{column}\nfilms/a.png,1,1\n")
    with pytest.raises(InputError, match=message):
        ingest_from(export)


@pytest.fixture
def pacs(tmp_path):
    for name, accession, view in [("1", "0042", "PA"), ("2", "0042", "LL"), ("3", "a7", "AP")]:
        tags = {"AccessionNumber": accession, "ViewPosition": view, "PatientID": f"p{accession}"}
        write_dicom(tmp_path / "DICOM" / name, SOPInstanceUID=f"1.2.{name}", **tags)
    write_dicom(tmp_path / "DICOM/4", AccessionNumber="99")
    return tmp_path


def test_a_studys_row_reaches_its_films_by_accession_number(pacs):
    (pacs / "labels.csv").write_text("AccessionNumber,effusion,view\n0042,1,PA\nA7,0,\n555,1,\n")
    (pacs / "boxes.csv").write_text(BOXES + "0042,effusion,1,1,9,9\n")
    ingested = ingest_from(pacs, join="accession_number", **WITH_BOXES)
    images = ingested.images
    assert images[["path", "patient_id"]].to_numpy().tolist() == [
        ["DICOM/1", "p0042"],
        ["DICOM/3", "pa7"],
    ]
    assert labels_of(ingested, "effusion") == [1, 0]
    assert ingested.boxes["image_id"].tolist() == ["DICOM/1"]
    assert reasons_of(ingested) == {
        "": "no such file",
        "DICOM/2": "lateral",
        "DICOM/4": "not in the label table",
    }


def test_a_number_that_lost_its_leading_zeros_is_refused(pacs):
    (pacs / "labels.csv").write_text("accession_number,effusion\n42,1\n")
    with pytest.raises(InputError, match='"42" matches a film but for leading zeros'):
        ingest_from(pacs, join="accession_number")


def test_a_film_needs_a_patient_from_its_header_or_the_sheet(pacs):
    (pacs / "labels.csv").write_text("accession_number,effusion\n99,1\n")
    with pytest.raises(InputError, match="has no PatientID"):
        ingest_from(pacs, join="accession_number")


def test_the_command_takes_a_cohorts_settings_from_a_file(pacs):
    (pacs / "labels.csv").write_text("UID,patient_id,Fluid\n1.2.3,x,1\n")
    (pacs / "options.yaml").write_text(
        "join: sop_instance_uid\ncolumns: {sop_instance_uid: UID, effusion: Fluid}"
    )
    arguments = ["--format=table", "--options", pacs / "options.yaml", "--out", pacs / "out"]
    cxrgate("ingest", pacs / "labels.csv", *arguments)
    images = pd.read_parquet(pacs / "out/images.parquet")
    assert images[["path", "patient_id"]].to_numpy().tolist() == [["DICOM/3", "x"]]


def test_a_heading_that_all_but_spells_a_finding_is_refused(tmp_path):
    (tmp_path / "labels.csv").write_text("path,patient_id,nodule,Effusions\na.png,1,0,1\n")
    with pytest.raises(InputError, match='labels for "Effusions", and none for effusion'):
        ingest_from(tmp_path)


def test_letter_case_makes_no_second_patient_and_no_folder_goes_unnoticed(tmp_path):
    for name in ("batch1/a.png", "batch1/b.png", "batch2/c.png"):
        write_picture(tmp_path / name)
    rows = "path,patient_id,nodule\nbatch1/a.png,AB1,0\nbatch1/b.png,ab1,0\n"
    (tmp_path / "labels.csv").write_text(rows)
    ingested = ingest_from(tmp_path)
    assert ingested.images["patient_id"].tolist() == ["AB1", "AB1"]
    assert reasons_of(ingested) == {"batch2/c.png": "not in the label table"}


@pytest.mark.parametrize(
    ("headings", "a", "b", "boxed"),
    [("nodule_or_mass", "1", "1", ["a.png", "b.png"]), ("nodule,mass", "1,0", "1,1", ["a.png"])],
)
def test_a_merged_finding_takes_its_parts_boxes_unless_one_is_unboxed(
    tmp_path, headings, a, b, boxed
):
    for name in ("a.png", "b.png"):
        write_picture(tmp_path / name)
    (tmp_path / "labels.csv").write_text(f"path,patient_id,{headings}\na.png,1,{a}\nb.png,2,{b}")
    boxes = "image_id,finding,x_min,y_min,x_max,y_max\na.png,nodule,1,1,9,9\nb.png,nodule,1,1,9,9"
    (tmp_path / "boxes.csv").write_text(boxes)
    cohort = ingest_from(tmp_path, findings=["nodule_or_mass"], boxes={"sheet": "boxes.csv"})
    assert cohort.boxes["image_id"].tolist() == boxed


def test_mimics_headings_are_read_and_a_doubtful_one_is_named(export, caplog):
    (export / "labels.csv").write_text(
        "path,patient_id,ViewPosition,Gender,Pleural Effusion,Lung nodule\n"
        "films/a.png,1,p.a.,NA,1.0,1\nfilms/b.png,2,LL,F,0.0,1\n"
    )
    ingested = ingest_from(export)
    assert ingested.truth.to_numpy().tolist() == [["films/a.png", "effusion", 1]]
    assert ingested.images[["view", "sex"]].to_numpy().tolist() == [["PA", ""]]
    assert '"Lung nodule" is not read as labels' in caplog.text


def test_a_number_that_became_a_float_and_a_placeholder_in_a_header_are_refused(pacs):
    (pacs / "labels.csv").write_text("accession_number,effusion\n99.0,1\n")
    with pytest.raises(InputError, match="have become decimals"):
        ingest_from(pacs, join="accession_number")
    write_dicom(pacs / "DICOM/5", AccessionNumber="5", PatientID="Anonymous")
    (pacs / "labels.csv").write_text("accession_number,effusion\n5,1\n")
    with pytest.raises(InputError, match='the placeholder "Anonymous" for a PatientID'):
        ingest_from(pacs, join="accession_number")
