import re

import pandas as pd
import pytest

from cxrgate.cohorts.ingest import ingest
from cxrgate.config.study import Study
from cxrgate.errors import InputError
from tests.support import ROOT, cxrgate, ingest_table, write_picture

NIH_HEADER = "Image Index,Finding Labels,Patient ID,Patient Age,Patient Gender,View Position\n"


@pytest.fixture
def export(tmp_path):
    for name in "ab":
        write_picture(tmp_path / "films" / f"{name}.png")
    (tmp_path / "labels.csv").write_text(
        "path,patient_id,Effusion,nodule,ward\nfilms\\a.png,007,1,,icu\nfilms/b.png,7,no,0,er\n"
    )
    return tmp_path


def labels_of(cohort, finding):
    return cohort.truth.loc[cohort.truth["finding"] == finding, "label"].fillna(-1).tolist()


def test_the_command_writes_the_contracts_tables(export):
    (export / "boxes.csv").write_text(
        "image_id,finding,x_min,y_min,x_max,y_max\nfilms/a.png,Effusion,1,2,30,20\n"
    )
    out = export / "out"
    arguments = ["--format", "table", "--boxes", export / "boxes.csv", "--out", out]
    assert "2 films of 2 patients" in cxrgate("ingest", export / "labels.csv", *arguments)
    images = pd.read_parquet(out / "images.parquet").drop(columns="sha256")
    assert images.iloc[0].tolist() == ["films/a.png", "007", "films/a.png", 40, 30, "icu"]
    assert pd.read_parquet(out / "truth.parquet")["label"].fillna(-1).tolist() == [1, 0, -1, 0]
    box = pd.read_parquet(out / "boxes.parquet").iloc[0].tolist()
    assert box == ["films/a.png", "effusion", 1, 2, 30, 20]
    assert pd.read_csv(out / "rejected.csv").empty


def test_a_missing_film_stops_ingest_unless_a_share_may_be_rejected(export):
    (export / "films/b.png").unlink()
    with pytest.raises(InputError, match=r"b.png: no such file. 1 of the 2 listed films"):
        ingest_table(export)
    ingested = ingest_table(export, max_rejected_share=0.5)
    assert ingested.rejected["reason"].tolist() == ["no such file"]
    assert set(ingested.cohort.truth["image_id"]) == {"films/a.png"}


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
        ingest_table(export, boxes=boxes, **options)
    boxes["findings"] = {"pleural fluid": "effusion", "Tube": None}
    cohort = ingest_table(export, boxes=boxes, **options).cohort
    assert cohort.images["path"].tolist() == ["films/a.png", "films/b.png"]
    assert labels_of(cohort, "effusion") == [1, -1]
    assert cohort.boxes["finding"].tolist() == ["effusion"]


def test_a_sheet_with_no_finding_is_refused(export):
    (export / "labels.csv").write_text("path,patient_id,efusion\nfilms/a.png,1,1\n")
    with pytest.raises(InputError, match="no column for any of"):
        ingest_table(export)


def test_a_split_sheet_must_place_every_film(export):
    (export / "split.csv").write_text("image_id,split\nfilms/a.png,Train\n")
    with pytest.raises(InputError, match=r'the split of "films/b.png"'):
        ingest_table(export, split_sheet="split.csv")
    (export / "split.csv").write_text("image_id,split\nfilms/a.png,Train\nfilms/b.png,val\n")
    images = ingest_table(export, split_sheet="split.csv").cohort.images
    assert images["split"].tolist() == ["train", "validation"]


def test_nih_is_read_in_the_layout_of_its_download(tmp_path):
    write_picture(tmp_path / "images_001/images/1_0.png")
    write_picture(tmp_path / "images_002/images/2_0.png")
    labels = tmp_path / "Data_Entry_2017_v2020.csv"
    labels.write_text(
        NIH_HEADER + "1_0.png,Edema|Effusion,1,50,F,PA\n2_0.png,No Finding,2,9,M,AP\n"
    )
    (tmp_path / "BBox_List_2017.csv").write_text(
        "Image Index,Finding Label,Bbox [x,y,w,h],,,\n"
        "1_0.png,Effusion,1,2,10,20\n1_0.png,Infiltrate,1,1,2,2\n"
    )
    cohort = ingest_table(tmp_path, "nih").cohort
    assert labels_of(cohort, "effusion") == [1, 0]
    assert cohort.images["view"].tolist() == ["PA", "AP"]
    assert cohort.boxes.to_numpy().tolist() == [["1_0.png", "effusion", 1, 2, 11, 22]]

    labels.write_text(NIH_HEADER + "1_0.png,Edema;Effusion,1,50,F,PA\n")
    with pytest.raises(InputError, match="not a list of NIH's findings"):
        ingest_table(tmp_path, "nih")


def test_folders_give_labels_and_a_pattern_gives_patients(tmp_path):
    for path in ("x/NORMAL/p1_a.png", "x/NORMAL/p1_b.png", "x/viral/p2.png"):
        write_picture(tmp_path / path)
    (tmp_path / "x/NORMAL/.DS_Store").touch()
    with pytest.raises(InputError, match='"viral" is neither a finding nor "normal"'):
        ingest_table(tmp_path, "folders")
    options = {"classes": {"Viral": ["pneumonia"]}, "patient_pattern": re.compile(r"p\d")}
    cohort = ingest_table(tmp_path, "folders", **options).cohort
    assert cohort.images["patient_id"].tolist() == ["p1", "p1", "p2"]
    assert labels_of(cohort, "pneumonia") == [0, 0, 1]
    assert labels_of(cohort, "effusion") == []
    with pytest.raises(InputError, match="does not match"):
        ingest_table(tmp_path, "folders", **options | {"patient_pattern": "p1"})


@pytest.mark.parametrize(
    ("name", "films", "pneumonia", "boxes"),
    [("nih", 1989, 160, 681), ("kermany", 624, 390, 0), ("covid_cc", 44, 44, 109)],
)
def test_the_real_cohorts_give_their_known_counts(shared, name, films, pneumonia, boxes):
    study = Study.load(ROOT / "pipelines/nih/params.yaml")
    config = study.cohorts[name].model_copy(update={"source": shared / "data" / name})
    cohort = ingest(config, study.findings).cohort
    counts = len(cohort.images), sum(labels_of(cohort, "pneumonia")), len(cohort.boxes)
    assert counts == (films, pneumonia, boxes)
