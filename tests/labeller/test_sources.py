import json
from collections import Counter

import pandas as pd
import pytest

from cxrgate.errors import InputError
from cxrgate.labeller.config import LabellerConfig
from cxrgate.labeller.corpus import read_texts
from cxrgate.labeller.sources import READERS, gather
from tests.support import ROOT

TEXT = "Possible nodule. No mass."
MARKS = [[0, 16, "Nodule"], [0, 16, "Possible Diagnosis"], [17, 25, "normal"]]


def doccano(marks):
    return json.dumps({"id": 1, "text": TEXT, "label": marks}) + "\r\n\r\n"


def doccano_entities(marks):
    keys = "start_offset", "end_offset", "label"
    entities = [dict(zip(keys, mark, strict=True)) for mark in marks]
    return json.dumps({"text": TEXT, "entities": entities, "relations": []})


def label_studio(marks):
    results = [{"value": {"start": a, "end": b, "labels": [name]}} for a, b, name in marks]
    annotations = [
        {"result": [], "was_cancelled": True},
        {"result": [*results, {"type": "relation"}]},
    ]
    return json.dumps([{"data": {"text": TEXT}, "annotations": annotations}])


EXPORTS = [("doccano", doccano), ("doccano", doccano_entities), ("label_studio", label_studio)]


@pytest.fixture
def read(tmp_path, study_with):
    def reports_in(kind, content, **options):
        path = tmp_path / "export.csv"
        path.write_text(content, encoding="utf-8-sig")
        study = study_with(sources={"mine": {"format": kind, "path": path, **options}})
        return READERS[kind](path, study.sources["mine"], study.labels)

    return reports_in


@pytest.mark.parametrize(("kind", "export"), EXPORTS)
def test_marks_with_equal_ends_are_one_segment(read, kind, export):
    (report,) = read(kind, export(MARKS))
    assert [(report.words.phrase(one.words), one.labels) for one in report.segments] == [
        ("possible nodule .", {"nodule", "possible_diagnosis"}),
        ("no mass .", {"normal"}),
    ]
    assert (report.labels["nodule"], report.labels["mass"]) == (True, False)


@pytest.mark.parametrize(("kind", "export"), EXPORTS)
@pytest.mark.parametrize(
    ("mark", "message"),
    [
        ([9, 19, "mass"], "1: the spans from 0 to 16 and from 9 to 19 overlap"),
        ([20, 26, "mass"], '1: the span "mass" from 20 to 26 is out of range'),
        ([-1, 3, "mass"], "from -1 to 3 is out of range"),
        ([0, 16, "nodul"], '"nodul" is not a label. Did you mean "nodule"'),
    ],
)
def test_a_bad_span_is_refused_by_name(read, kind, export, mark, message):
    with pytest.raises(InputError, match=message):
        read(kind, export([*MARKS, mark]))


@pytest.mark.parametrize(("kind", "export"), EXPORTS)
def test_a_report_that_nobody_marked_is_unknown(read, kind, export):
    assert [report.labels for report in read(kind, export([]))] == [{}]


@pytest.mark.parametrize("kind", ["doccano", "label_studio"])
def test_another_format_is_named(read, kind):
    with pytest.raises(InputError, match="Export it from"):
        read(kind, "text,label\n")


def test_a_blank_cell_of_a_table_is_unknown(read):
    sheet = "Reports\nText;Fluid;MASS;ward\nA;yes;;3\nB;0;1;4\n"
    reports = read("table", sheet, terms={"Fluid": "effusion"})
    assert [one.labels for one in reports] == [
        {"effusion": True},
        {"effusion": False, "mass": True},
    ]


def test_columns_that_mean_one_label_are_joined(read):
    reports = read(
        "table",
        "text,rib,skull\nA,1,0\nB,0,\nC,0,0",
        terms={"rib": "fracture", "skull": "fracture"},
    )
    assert [one.labels.get("fracture") for one in reports] == [True, None, False]


def test_splits_share_out_each_label_and_unannotated_labels_are_unknown(study_with):
    source = {"format": "synthetic", "reports": 1000, "annotated": ["mass", "nodule"]}
    corpus, _ = gather(study_with(sources={"made_up": source}))
    assert Counter(one.split for one in corpus.reports) == {
        "train": 720,
        "validation": 180,
        "test": 100,
    }
    assert {tuple(report.labels) for report in corpus.reports} == {("mass", "nodule")}
    for label in ("mass", "nodule"):
        splits = Counter(one.split for one in corpus.reports if one.labels[label])
        assert splits["test"] == pytest.approx(splits.total() / 10, abs=1.5)


def test_a_patients_reports_stay_together_and_empty_ones_are_counted(tmp_path, study_with):
    rows = [f"{number % 20},{'Mass.' * (number > 1)},1" for number in range(60)]
    (path := tmp_path / "reports.csv").write_text("\n".join(["patient_id,text,mass", *rows]))
    (other := tmp_path / "more.csv").write_text("patient_id,text,mass\n3,Clear.,0\n4,Fine.,0")
    sources = {"a": {"format": "table", "path": path}, "b": {"format": "table", "path": other}}
    corpus, empty = gather(study_with(sources=sources))
    assert (len({(one.patient, one.split) for one in corpus.reports}), empty) == (20, 2)


def test_a_later_sources_test_patients_are_not_dealt_to_training(tmp_path, study_with, caplog):
    def source(name, patients, **columns):
        table = pd.DataFrame({"patient_id": range(patients), "text": f"{name}.", "mass": 0})
        table.assign(**columns).to_csv(tmp_path / f"{name}.csv", index=False)
        return {name: {"format": "table", "path": tmp_path / f"{name}.csv"}}

    sources = source("Clear", 40) | source("Fine", 10, split="test")
    corpus, _ = gather(study_with(sources=sources))
    assert len({(one.patient, one.split) for one in corpus.reports}) == 40
    gather(study_with(sources=sources | source("Normal", 3, split="train")))
    assert "3 patient ids into two splits" in caplog.text


def test_open_i_gives_its_known_counts(shared):
    study = LabellerConfig.load(ROOT / "pipelines/openi/params.yaml")
    folder, source = shared / "data/openi", study.sources["openi"]
    source = source.within(ROOT / "pipelines/openi")
    reports = READERS["openi"](folder / source.path.name, source, study.labels)
    test = [report for report in reports if report.split == "test" and report.text]
    assert (len(reports), len(test), sum(not one.text for one in reports)) == (3955, 786, 28)
    positives = [sum(one.labels.get(name, 0) for one in test) for name in study.headline]
    assert positives == [40, 77, 32, 20, 27]
    assert sum(not one.labels for one in reports) == 95
    assert "dextrocardia" not in reports[0].labels


def test_rs_missing_value_is_no_report(tmp_path):
    (tmp_path / "reports.csv").write_text("image_id,text\na,NA\nb,No mass.\n")
    assert read_texts(tmp_path / "reports.csv").to_dict() == {"a": "", "b": "No mass."}
