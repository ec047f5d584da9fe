import pytest

from cxrgate.data.tables import TRUTH, conform, model_labelled
from cxrgate.datasets.ingest import read_cohort
from cxrgate.datasets.pixels import PixelStore
from cxrgate.datasets.readers.table import TableReader
from cxrgate.errors import InputError
from tests.support import ingest_from, labels_of, write_dicom

REPORTS = {"sheet": "reports.csv", "labeller": "labeller"}


def ingested(folder, read, **options):
    for name in "abcd":
        number = f"N{name > 'b'}"
        write_dicom(folder / f"{name}.dcm", PatientID=f"p{number}", AccessionNumber=number)
    config = TableReader(reader="table", source=folder, role="external", reports=REPORTS, **options)
    truth = conform([(key, "mass", label) for key, label in read.items()], TRUTH)
    return read_cohort(config, ["mass"], PixelStore(folder / ".store"), report_labels=truth)


def test_the_model_fills_only_what_the_sheet_and_the_boxes_leave_empty(tmp_path):
    (tmp_path / "labels.csv").write_text(
        "path,patient_id,mass\na.dcm,1,0\nb.dcm,2,\nc.dcm,3,\nd.dcm,4,"
    )
    (tmp_path / "boxes.csv").write_text(
        "image_id,finding,x_min,y_min,x_max,y_max\nb.dcm,mass,1,1,9,9"
    )
    read = {"a.dcm": 1, "b.dcm": 0, "C.DCM": 1, "stray": 1}
    result = ingested(tmp_path, read, boxes={"sheet": "boxes.csv"})
    assert labels_of(result, "mass") == [0, 1, 1, -1]
    assert result.truth["label_source"].tolist() == ["", "", "model", ""]
    assert "Films with no report: 1. Reports with no film: 1." in result.notes[-1]


def test_a_report_labels_every_film_of_its_accession_number(tmp_path):
    (tmp_path / "labels.csv").write_text("accession_number\nNFalse\nNTrue\n")
    result = ingested(tmp_path, {"NFalse": 1, "NTrue": 0}, join="accession_number")
    assert labels_of(result, "mass") == [1, 1, 0, 0]


def test_reports_that_name_no_film_are_refused(tmp_path):
    (tmp_path / "labels.csv").write_text("path,patient_id\na.dcm,1\n")
    with pytest.raises(InputError, match="No report belongs to a listed film"):
        ingested(tmp_path, {"17": 1})


def test_a_sheet_that_calls_its_own_labels_a_models_is_believed(tmp_path):
    write_dicom(tmp_path / "a.dcm")
    (tmp_path / "labels.csv").write_text("path,patient_id,nodule,label_source\na.dcm,1,1,Model\n")
    assert model_labelled(ingest_from(tmp_path).truth) == {"nodule"}
