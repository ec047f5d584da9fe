import shutil

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cxrgate
from cxrgate.data.cohort import Cohort
from cxrgate.data.tables import BOXES, conform
from cxrgate.errors import InputError
from cxrgate.models.imported.scores import ScoresArchitecture
from cxrgate.models.manifest import read_manifest
from cxrgate.study.fingerprints import STUDY_INPUTS, fingerprints_of
from tests.models.imported.conftest import change_model, started, write_vendor
from tests.support import ROOT

FILMS = pd.DataFrame(
    {
        "image_id": ["films/a.dcm", "films/b.dcm", "films/c.dcm"],
        "path": ["films/a.dcm", "films/b.dcm", "films/c.dcm"],
        "patient_id": ["p", "p", "q"],
        "accession_number": ["007", "007", "008"],
    }
)
TRUTH = FILMS[["image_id"]].assign(finding="nodule_or_mass", label=[1, 0, 0])


def read(folder, table, boxes=None, **settings):
    (folder / "site.csv").write_text(table)
    if boxes:
        (folder / "site.boxes.csv").write_text(boxes)
    config = ScoresArchitecture(architecture="scores", source=folder, **settings)
    return config.read(folder, "site", Cohort(FILMS, TRUTH, conform([], BOXES)), ["nodule_or_mass"])


def checks_of(workspace, gate, model="vendor"):
    verdict = cxrgate.Study(workspace.folder).verdict(model)
    return [check for check in verdict.checks if check.gate == gate]


def test_a_vendors_scores_reach_the_registry_and_its_releases_are_compared(vendor):
    change_model(vendor, trained_on=["mimic"], thresholds={"effusion": 0.5}, version="3.1")
    vendor.edit_params(lambda params: params["gates"].update(sensitivity_floor=0.8))
    said = vendor.run_stages()
    assert "Champion: vendor, version 1" in said
    assert "cannot be served" in said
    study = cxrgate.Study(vendor.folder)
    verdict = study.verdict("vendor")
    assert {"independence", "operating_point"} < {check.gate for check in verdict.checks}
    assert "shortcuts" in verdict.not_applied
    assert any("no film was decoded" in caveat for caveat in verdict.caveats)
    dossier = (vendor.folder / "outputs/dossiers/vendor.html").read_text()
    assert "mimic (declared, not verified)" in dossier
    assert vendor.mlflow.get_model_version("study", "1").tags["architecture"] == "scores"
    vendor.run("git add --all && git -c user.name=t -c user.email=t@t commit --quiet -m study")
    assert vendor.published_files_with(b"ACC00") == []
    with pytest.raises(InputError, match="known only by its scores"):
        cxrgate.load_model("models:/study@champion", study=vendor.folder)

    # The same product, on more films.
    write_vendor(vendor.folder, films=500)
    assert "has lost the alias" not in vendor.run_stages()
    assert study.registry.status().champion.version == 2
    assert study.verdict("vendor").look.number == 2

    # A worse release overwrites the files.
    write_vendor(vendor.folder, films=500, separation=1.5)
    vendor.run_stages()
    assert "fail" in {check.outcome for check in checks_of(vendor, "noninferiority")}
    assert study.registry.status().champion.version == 2

    shutil.rmtree(vendor.folder / ".cache")
    vendor.run_stages("promote")
    assert {check.outcome for check in checks_of(vendor, "noninferiority")} == {
        "insufficient evidence"
    }


def test_a_cohorts_readers_reach_the_gate_and_a_change_to_their_sheet_is_noticed(vendor):
    site = vendor.folder / "data/raw/site"
    write_vendor(vendor.folder, separation=1.5)
    truth = pd.read_csv(site / "labels.csv")[["image_id", "effusion"]]
    # Each reader errs on another twentieth of the positives and of the negatives.
    reads = [
        truth.assign(reader=name, in_panel=0, effusion=truth["effusion"] ^ (truth.index // 20 == n))
        for n, name in enumerate("abc")
    ]
    pd.concat(reads).to_csv(site / "reads.csv", index=False)
    vendor.edit_params(lambda params: params["cohorts"]["site"].update(readers="reads.csv"))
    vendor.edit_params(lambda params: params["gates"].update(reader_margin=0.05))
    vendor.run_stages()
    (check,) = checks_of(vendor, "readers")
    assert check.outcome == "fail"
    # At a specificity of 0.95, they find 95% of the cases and a binormal model 44%.
    assert check.estimate == pytest.approx(0.44 - 0.95, abs=0.1)
    assert "3 radiologists" in check.reason

    pd.concat(reads[:2]).to_csv(site / "reads.csv", index=False)
    before = (fingerprint := vendor.folder / "outputs/fingerprints/ingest/site").read_text()
    vendor.run_stages("configure", "configure")
    assert fingerprint.read_text() != before


def test_a_rolled_back_vendor_stays_out_though_its_file_grows(vendor):
    vendor.run_stages()
    write_vendor(vendor.folder, films=450)
    vendor.run_stages()
    registry = cxrgate.Study(vendor.folder).registry
    assert registry.rollback("It misses effusions").champion is None
    write_vendor(vendor.folder, films=500)
    assert "vendor was rolled back, so these weights stay out" in vendor.run_stages()
    assert registry.status().champion is None
    assert "It misses effusions" in (vendor.folder / "outputs/dossiers/vendor.html").read_text()

    write_vendor(vendor.folder, separation=3.3)
    vendor.run_stages()
    assert "same source and settings" in cxrgate.Study(vendor.folder).verdict("vendor").caveats[0]


def test_a_champion_keeps_its_place_under_a_new_label_and_not_on_a_new_cohort(vendor):
    vendor.run_stages()
    raw = vendor.folder / "data/raw"
    (raw / "other").mkdir()
    scores = pd.read_csv(raw / "vendor/site.csv")
    scores.assign(effusion=scores["effusion"] ** 2).to_csv(raw / "other/site.csv", index=False)
    other = {"other": {"architecture": "scores", "source": "data/raw/other", "trained_on": ["x"]}}
    change_model(vendor, version="3.1")
    vendor.edit_params(lambda params: params.update(models=other | params["models"]))
    assert "Champion: vendor" in vendor.run_stages()

    north = {"role": "external", "reader": "table", "source": "data/raw/site"}
    vendor.edit_params(lambda params: params["cohorts"].update(north=north))
    assert not cxrgate.Study(vendor.folder).registry.status().champion.is_current


def test_a_challenger_is_approved_only_as_it_was_exported(vendor):
    def approve():
        return cxrgate.Study(vendor.folder).registry.approve("Chair")

    vendor.edit_params(lambda params: params["gates"].update(approvers=["Chair"]))
    vendor.run_stages()
    files = [vendor.folder / "params.yaml", vendor.folder / "data/raw/vendor/site.csv"]
    saved = {path: path.read_bytes() for path in files}
    for edit in (
        lambda: change_model(vendor, trained_on=["site"]),
        lambda: write_vendor(vendor.folder, separation=1),
    ):
        edit()
        with pytest.raises(InputError, match="have changed since vendor passed"):
            approve()
        for path, content in saved.items():
            path.write_bytes(content)
    assert approve().champion.model == "vendor"


def with_second_cohort(vendor, role, rescore):
    """It has the site's labels under other ids."""
    raw = vendor.folder / "data/raw"
    (raw / "second").mkdir()
    labels, scores = (pd.read_csv(raw / name) for name in ("site/labels.csv", "vendor/site.csv"))
    ids = "second" + labels["image_id"]
    labels.assign(image_id=ids, patient_id=ids).to_csv(raw / "second/labels.csv", index=False)
    scores = scores.assign(image_id=ids, effusion=rescore(scores["effusion"]))
    scores.to_csv(raw / "vendor/second.csv", index=False)
    cohort = {"role": role, "reader": "table", "source": "data/raw/second"}
    vendor.edit_params(lambda params: params["cohorts"].update(second=cohort))


@pytest.mark.parametrize(
    ("role", "rescore", "settings", "message"),
    [
        ("internal", lambda score: 100 * score, {}, "One threshold cannot serve both"),
        ("external", lambda score: score, {}, "holds the very scores of"),
        ("external", lambda score: 100 * score, {"thresholds": {"effusion": 0.5}}, "same scale"),
    ],
)
def test_a_study_refuses_mixed_up_scores_too(vendor, role, rescore, settings, message):
    with_second_cohort(vendor, role, rescore)
    change_model(vendor, **settings)
    with pytest.raises(InputError, match=message):
        vendor.run_stages(last="predict")


def test_independence_rests_on_what_is_declared_and_says_so(vendor):
    change_model(vendor, trained_on=None)
    vendor.run_stages()
    (check,) = checks_of(vendor, "independence")
    assert (check.outcome, "is not declared" in check.reason) == ("insufficient evidence", True)

    change_model(vendor, trained_on=["Site archive 2019"])
    vendor.run_stages("bundle")
    (check,) = checks_of(vendor, "independence")
    assert (check.outcome, "declared, not verified" in check.reason) == ("fail", True)


def test_a_few_films_that_the_vendor_skipped_count_as_errors(vendor):
    scores = vendor.folder / "data/raw/vendor/site.csv"
    pd.read_csv(scores)[7:].to_csv(scores, index=False)
    vendor.edit_params(lambda params: params["gates"].update(confounders=["view"]))
    vendor.run_stages(last="predict")
    study = cxrgate.Study(vendor.folder)
    assert len(study.predictions("vendor", "site").failed) == 7
    (auc,) = study.audit("vendor").query("metric == 'auc'").to_dict("records")
    assert auc["n_pos"] + auc["n_neg"] == 400


def test_many_that_it_skipped_are_refused_unless_the_cohort_leaves_them_out(vendor):
    scores = vendor.folder / "data/raw/vendor/site.csv"
    pd.read_csv(scores)[30:].to_csv(scores, index=False)
    with pytest.raises(InputError, match=r"(?s)no effusion score for 30 of 400 .* `only_in`"):
        vendor.run_stages(last="predict")
    only = {"only_in": "../vendor/site.csv"}
    vendor.edit_params(lambda params: params["cohorts"]["site"].update(only))
    vendor.run_stages()
    caveats = " ".join(cxrgate.Study(vendor.folder).verdict("vendor").caveats)
    assert "30 that ingest set aside" in caveats
    assert "a separate sheet lists" in caveats


def test_the_graph_notices_new_scores_and_no_stale_ones_are_read(vendor):
    def hashes():
        return fingerprints_of(cxrgate.Study(vendor.folder), STUDY_INPUTS)

    vendor.run_stages(last="bundle")
    before, scores = hashes(), vendor.folder / "data/raw/vendor/site.csv"
    scores.write_text(scores.read_text() + "ACC99999,0.5\n")
    changed = {name for name, text in hashes().items() if text != before[name]}
    assert changed == {"bundle@vendor", "predict@vendor"}
    with pytest.raises(InputError, match="has changed since it was exported"):
        vendor.run_stages("predict", "predict")


@pytest.mark.processes
def test_a_vendors_study_imports_no_torch_and_writes_no_placeholder(vendor, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    said = vendor.run("dvc repro", PYTHONPATH=str(tmp_path))
    assert "Champion: vendor" in said
    assert "is empty" not in said
    assert [path for path in vendor.folder.rglob("none") if ".cache" not in path.parts] == []
    assert sorted(path.name for path in vendor.folder.glob("outputs/bundles/vendor/*")) == [
        "bundle.json",
        "provenance.json",
    ]


def test_a_missing_table_stops_the_first_stage(vendor):
    folder = vendor.folder / "data/raw/vendor"
    (folder / "site.csv").rename(folder / "sight.csv")
    with pytest.raises(InputError, match=r"has no site\.csv\. It holds: sight\.csv"):
        vendor.run_stages(last="configure")
    shutil.rmtree(folder)
    with pytest.raises(InputError, match=r"models\.vendor\.source: there is no file"):
        vendor.run_stages(last="configure")


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        ("image_id,Nodule/mass\nfilms\\a.dcm,.9\nfilms\\b.dcm,.9\nfilms\\c.dcm,.2\nz,error\n", {}),
        ("Image Index,prob_Nodule,prob_Mass\na.dcm,.9,.1\nb.dcm,.3,.9\nc.dcm,.2,.1\n", {}),
        (
            "Film;Lesion\nc;20%\nb;90%\na;90%\n",
            {"columns": {"image_id": "Film", "nodule_or_mass": "Lesion"}},
        ),
        (
            "Accession number,finding,score\n007,Nodule/mass,.9\n008,Nodule/mass,.2\n",
            {"join": "accession_number"},
        ),
    ],
)
def test_a_vendors_own_layout_gives_the_same_scores(tmp_path, table, settings):
    scores = read(tmp_path, table, **settings).scores
    assert sorted(scores.to_numpy().tolist()) == [
        [film, "nodule_or_mass", score]
        for film, score in zip(FILMS["image_id"], [0.9, 0.9, 0.2], strict=True)
    ]


def test_a_merged_finding_needs_a_score_for_each_part(tmp_path):
    table = "image_id,finding,score\na,nodule,.9\na,mass,.1\nb,nodule,.2\n"
    assert read(tmp_path, table).scores["image_id"].tolist() == ["films/a.dcm"]


def test_the_first_version_of_a_bundle_opens():
    manifest = read_manifest(ROOT / "tests/stored/ready_made_1")
    assert (manifest.trained_on, manifest.thresholds) == (["mimic"], {"effusion": 0.5})


def test_a_vendors_boxes_follow_the_films_and_findings(tmp_path):
    table = "image_id,nodule,mass\na,.9,.1\nb,.3,.4\nc,.2,.1\n"
    heading = "image_id,finding,x_min,y_min,x_max,y_max,score\n"
    marks = read(tmp_path, table, heading + "a,Mass,1,2,30,40,.8\na,rib,1,2,3,4,.1\n").detections
    assert marks.to_numpy().tolist() == [["films/a.dcm", "nodule_or_mass", 1, 2, 30, 40, 0.8]]
    with pytest.raises(InputError, match="fractions of the film"):
        read(tmp_path, table, heading + "a,mass,.1,.2,.3,.4,.8\n")
    with pytest.raises(InputError, match="marks none of nodule_or_mass"):
        read(tmp_path, table, heading + "a,lump,1,2,30,40,.8\n")


def test_a_vendors_boxes_are_read_under_its_own_words_and_ids(tmp_path):
    boxes = "image_id,finding,x_min,y_min,x_max,y_max,score\na.dcm,A lump,1,2,30,40,.8\n"
    table = "image_id,nodule,A lump\na,.9,.1\nb,.3,.4\nc,.2,.1\n"
    marks = read(tmp_path, table, boxes, columns={"mass": "A lump"}).detections
    assert marks.to_numpy().tolist() == [["films/a.dcm", "nodule_or_mass", 1, 2, 30, 40, 0.8]]


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        ("image_id,nodule\na,.9\n", {}, "has no scores for nodule_or_mass. It has: nodule"),
        ("image_id,nodule_or_mass\na,1\nb,0\nc,0\n", {}, "are its labels"),
        ("image_id,nodule_or_mass\na,.9\nb,\nc,.1\n", {}, "row 3.* is not a number"),
        ("accession_number,nodule_or_mass\n7,.9\n", {"join": "accession_number"}, "leading zeros"),
        ("study,nodule_or_mass\n7,.9\n", {"join": "study"}, "the cohort has no such column"),
    ],
)
def test_a_faulty_table_is_named_with_its_cause(tmp_path, table, settings, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, table, **settings)


def test_real_scores_against_radiologists_labels_need_no_glue(shared, tmp_path):
    findings = ["pneumothorax", "nodule_or_mass"]
    workspace = started(tmp_path / "study", "scores", findings, trained_on=["NIH ChestX-ray14"])
    raw = workspace.folder / "data/raw"
    for labels in (shared / "data/labels/nih_google").glob("four_findings*"):
        shutil.copyfile(labels, raw / "site" / labels.name)
    shutil.copyfile(shared / "data/predictions/chexnet_preds.csv.gz", raw / "vendor/site.csv.gz")
    cohort = {"reader": "nih_google", "hospital": "nih", "only_in": "../vendor/site.csv.gz"}
    workspace.edit_params(lambda params: params["cohorts"]["site"].update(cohort))
    workspace.run_stages()

    labels = pd.concat(map(pd.read_csv, (raw / "site").glob("*.csv")))
    both = labels.merge(pd.read_csv(raw / "vendor/site.csv.gz"))
    aucs = cxrgate.Study(workspace.folder).metrics().query("metric == 'auc'")["estimate"]
    assert aucs.tolist() == pytest.approx(
        [
            roc_auc_score(both["Pneumothorax"] == "YES", both["prob_Pneumothorax"]),
            roc_auc_score(
                both["Nodule or mass"] == "YES", both[["prob_Nodule", "prob_Mass"]].max(axis=1)
            ),
        ]
    )
    assert [check.outcome for check in checks_of(workspace, "independence")] == ["fail"]
    assert (workspace.folder / "outputs/dossiers/vendor.html").exists()
    assert workspace.mlflow.get_model_version("study", "1").tags["verdict"] == "fail"
