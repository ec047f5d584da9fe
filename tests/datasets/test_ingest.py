import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_file
from cxrgate.errors import InputError
from tests.support import (
    cxrgate,
    ingest_from,
    labels_of,
    reasons_of,
    write_dicom,
    write_picture,
)

HEADER = "path,patient_id,effusion\n"
KILL_BEFORE = """
import os, signal, sys
from cxrgate import cli
from cxrgate.data import tables

save = tables.save_table
def save_or_die(table, path):
    if path.name == "truth.parquet":
        os.kill(os.getpid(), signal.SIGKILL)
    save(table, path)
tables.save_table = save_or_die
cli.main()
"""


@pytest.fixture
def export(tmp_path):
    for name in "ab":
        write_picture(tmp_path / "films" / f"{name}.png")
    (tmp_path / "labels.csv").write_text(
        "path,patient_id,Effusion,nodule,ward\nfilms\\a.png,007,1,,icu\nfilms/b.png,7,no,0,er\n"
    )
    return tmp_path


def test_the_command_writes_the_contracts_tables_and_changes_no_source(export):
    (export / "boxes.csv").write_text(
        "image_id,finding,x_min,y_min,x_max,y_max\nfilms/a.png,Effusion,1,2,30,20\n"
    )
    before = {path: hash_file(path) for path in export.rglob("*.*")}
    out = export / "out"
    arguments = ["--format", "table", "--boxes", export / "boxes.csv", "--out", out]
    printed = cxrgate("ingest", export / "labels.csv", *arguments)
    assert "effusion: 1 positive, 1 negative, 0 unknown, 1 boxes" in printed
    assert "A blank label is unknown." in printed
    assert before == {path: hash_file(path) for path in before}

    images = pd.read_parquet(out / "images.parquet").drop(columns="sha256")
    assert images.iloc[0].tolist() == ["films/a.png", "007", "films/a.png", 40, 30, "icu"]
    assert pd.read_parquet(out / "truth.parquet")["label"].fillna(-1).tolist() == [1, 0, -1, 0]
    box = pd.read_parquet(out / "boxes.parquet").iloc[0].tolist()
    assert box == ["films/a.png", "effusion", 1, 2, 30, 20]
    assert pd.read_csv(out / "rejected.csv").empty
    colours = Image.open(out / "contact_sheet.png").getcolors(2**24)
    assert (0x3D, 0xDC, 0x84) in [colour for _, colour in colours]


def test_every_file_and_row_is_kept_or_rejected_with_its_reason(tmp_path):
    for name in ("good", "twice", "disputed", "copy", "cut", "stray"):
        write_picture(tmp_path / f"{name}.png")
    (tmp_path / "clone.png").write_bytes((tmp_path / "copy.png").read_bytes())
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:-300])
    (tmp_path / "text.png").write_text("a report")
    Image.new("L", (9, 9)).save(tmp_path / "blank.png")
    write_dicom(tmp_path / "side.dcm", ViewPosition="LL")
    write_dicom(tmp_path / "turned.dcm", PatientOrientation=["A", "F"])
    write_dicom(tmp_path / "knee.dcm", BodyPartExamined="KNEE")
    write_dicom(tmp_path / "slice.dcm", Modality="CT", BodyPartExamined="CHEST")
    expected = {
        "twice.png": "duplicate row",
        **dict.fromkeys(["disputed.png", "copy.png", "clone.png"], "conflicting duplicate"),
        "cut.png": "truncated or damaged",
        "text.png": "not an image",
        "blank.png": "blank",
        "absent.png": "no such file",
        **dict.fromkeys(["side.dcm", "turned.dcm"], "lateral"),
        **dict.fromkeys(["knee.dcm", "slice.dcm"], "not a chest"),
    }
    rows = [f"{path},1,{int(path != 'clone.png')}\n" for path in ["good.png", *expected]]
    (tmp_path / "labels.csv").write_text(HEADER + "".join(rows) + "twice.png,1,1\ndisputed.png,1,0")

    ingested = ingest_from(tmp_path, max_rejected_share=0.9)
    assert ingested.images["path"].tolist() == ["good.png", "twice.png"]
    assert reasons_of(ingested) == expected | {"stray.png": "not in the label table"}
    assert len(ingested.rejected) == len(expected) + 2
    assert labels_of(ingested, "effusion") == [1, 1]


@pytest.mark.parametrize(
    ("kept", "missing", "options", "goes_on"),
    [
        (20, 3, {}, True),
        (20, 11, {}, False),
        (2, 2, {}, False),
        (20, 1, {"max_rejected_share": 0}, False),
        (20, 11, {"max_rejected_share": 0.4}, True),
    ],
)
def test_a_few_bad_films_pass_and_more_stop_the_run(tmp_path, kept, missing, options, goes_on):
    for number in range(kept):
        write_picture(tmp_path / f"{number}.png")
    rows = (f"{number}.png,{number},1\n" for number in range(kept + missing))
    (tmp_path / "labels.csv").write_text(HEADER + "".join(rows))
    if goes_on:
        assert (
            ingest_from(tmp_path, **options).rejected["reason"].tolist()
            == ["no such file"] * missing
        )
    else:
        with pytest.raises(InputError, match=rf"{kept}.png: no such file. {missing} of the"):
            ingest_from(tmp_path, **options)


def test_only_allow_listed_tags_are_kept_and_the_sheet_comes_first(tmp_path):
    tags = {"PatientSex": "F", "PatientAge": "058Y", "Manufacturer": "Acme", "ViewPosition": "PA"}
    for name in "ab":
        write_dicom(tmp_path / name, PatientName="Secret", StudyDescription="Secret", **tags)
    (tmp_path / "labels.csv").write_text("path,patient_id,effusion,sex\na,1,1,male\nb,2,0,\n")
    images = ingest_from(tmp_path).images
    assert images.iloc[:, 6:].to_dict("list") == {
        "sex": ["M", "F"],
        "age": ["58", "58"],
        "manufacturer": ["Acme", "Acme"],
        "view": ["PA", "PA"],
    }


def test_real_films_of_a_leg_and_of_teeth_are_no_chests(shared, tmp_path):
    paths = sorted(path for path in (shared / "data/dicom").rglob("*") if path.is_file())
    (tmp_path / "labels.csv").write_text(HEADER + "".join(f"{path},1,1\n" for path in paths))
    rejected = {path.split("/")[-1]: why for path, why in reasons_of(ingest_from(tmp_path)).items()}
    assert rejected == dict.fromkeys(["RG3_J2KI.dcm", "CR-ModalitySequenceLUT.dcm"], "not a chest")


def test_rows_can_be_selected_by_any_column(export):
    ingested = ingest_from(export, only={"Ward": ["ICU"]})
    assert reasons_of(ingested) == {"films/b.png": "not selected"}
    with pytest.raises(InputError, match='Did you mean "ward"'):
        ingest_from(export, only={"wards": ["icu"]})
    with pytest.raises(InputError, match=r"no usable film \(2 not selected\)"):
        ingest_from(export, only={"ward": ["attic"]})


def test_a_merged_finding_is_made_from_its_parts(export):
    cohort = ingest_from(export, findings=["effusion_or_nodule"])
    assert cohort.truth["finding"].unique().tolist() == ["effusion_or_nodule"]
    assert labels_of(cohort, "effusion_or_nodule") == [1, 0]


def test_a_split_sheet_must_place_every_film(export):
    (export / "split.csv").write_text("image_id,split\nfilms/a.png,Train\n")
    with pytest.raises(InputError, match=r'the split of "films/b.png"'):
        ingest_from(export, split_sheet="split.csv")
    (export / "split.csv").write_text("image_id,split\nfilms/a.png,Train\nfilms/b.png,val\n")
    images = ingest_from(export, split_sheet="split.csv").images
    assert images["split"].tolist() == ["train", "validation"]


@pytest.mark.processes
def test_a_killed_ingest_leaves_no_cohort_and_a_refused_one_leaves_the_old(export):
    arguments = ["ingest", export / "labels.csv", "--format=table", f"--out={export / 'out'}"]
    cxrgate(*arguments)
    with pytest.raises(InputError, match="no column for any of mass"):
        cxrgate(*arguments, "--finding=mass")
    assert len(Cohort.load(export / "out").images) == 2

    assert subprocess.run([sys.executable, "-c", KILL_BEFORE, *arguments]).returncode == -9
    with pytest.raises(InputError, match="not a finished cohort"):
        Cohort.load(export / "out")


def test_a_cohort_of_labels_alone_is_read_without_an_imaging_library(tmp_path):
    (tmp_path / "labels.csv").write_text("image_id,patient_id,effusion\na,1,1\nb,2,0\n")
    program = """
import pathlib, sys
sys.modules.update(pydicom=None, PIL=None)
from cxrgate.datasets import folder, ingest, pixels, reader
here = pathlib.Path()
given = {"reader": "table", "source": here, "role": "external", "films": False}
config, store = reader.parse_cohort(given, origin="test"), pixels.PixelStore(here / "cache")
folder.save_cohort(ingest.read_cohort(config, ["effusion"], store), store, here / "out")
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert labels_of(Cohort.load(tmp_path / "out"), "effusion") == [1, 0]


def test_labelled_films_that_are_faulty_or_left_off_a_list_count_as_unscored(tmp_path):
    rows = ["a,1,1,PA", "b,0,0,PA", "gone,1,,PA", "left_off,0,0,PA", "side,1,1,LL", "ward,1,1,AP"]
    for name in ("a", "b", "left_off", "side", "ward"):
        write_dicom(tmp_path / name)
    lines = (f"{number},{row}\n" for number, row in enumerate(rows))
    (tmp_path / "labels.csv").write_text("patient_id,path,effusion,nodule,view\n" + "".join(lines))
    (tmp_path / "list.csv").write_text("image_id\na\nb\ngone\n")
    cohort = ingest_from(tmp_path, only={"view": ["PA"]}, only_in="list.csv")
    assert cohort.facts.unscored == {"effusion": (1, 1), "nodule": (0, 1)}
    assert ingest_from(tmp_path, only={"path": ["a", "b"]}).facts.unscored == {}
