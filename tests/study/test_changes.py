"""What a change re-runs, and what it leaves alone."""

import json
import shutil
from contextlib import chdir

import pandas as pd
import pydicom

import cxrgate
from cxrgate.models.manifest import read_manifest
from tests import support
from tests.report.browser import first_screen
from tests.study.conftest import EPOCHS, Workspace
from tests.support import PACKAGE


def export_with_identifiers(hospital, folder):
    folder.mkdir()
    sheet = pd.read_csv(hospital / "labels.csv")
    names = [f"PLANTED-FILE-{row}.dcm" for row in sheet.index]
    for path, name in zip(sheet["path"], names, strict=True):
        film = pydicom.dcmread(hospital / path)
        film.PatientName = film.PatientID = film.AccessionNumber = "PLANTED-TAG"
        film.SeriesDescription = film.InstitutionName = "PLANTED-TAG"
        film.save_as(folder / name)
    (folder / names[0]).write_text("PLANTED-CONTENT")
    sheet = sheet.assign(path=names, patient_id="PLANTED-MRN-" + sheet["patient_id"], site="east")
    sheet.loc[1, "site"] = "PLANTED-HOME"
    sheet.assign(name="PLANTED-NAME").to_csv(folder / "labels.csv", index=False)


def test_a_changed_gate_reruns_only_the_last_stage_and_a_refusal_exits_0(copy):
    copy.edit_params(lambda params: params["gates"].update(auc_floor=1))
    assert copy.repro() == {"configure", "promote"}
    assert "has lost the alias" in copy.log
    assert len(copy.mlflow.search_model_versions()) == 2


def test_changed_model_code_retrains_and_changed_gate_code_does_not(copy, tmp_path):
    source = shutil.copytree(PACKAGE, tmp_path / "src/cxrgate")

    def stale_after_editing(module, old, new):
        code = (source / module).read_text()
        assert old in code
        (source / module).write_text(code.replace(old, new))
        command = "dvc repro --quiet configure > /dev/null 2>&1 && dvc status --json"
        return set(json.loads(copy.run(command, PYTHONPATH=str(source.parent))))

    gate_edit = stale_after_editing("gates/policy.py", 'SECTION = "gates"', 'SECTION = "policy"')
    assert gate_edit == {"configure", "promote"}
    assert {"bundle@chexnet", "bundle@chexdet"} < stale_after_editing(
        "models/losses.py", "sum", "mean"
    )


def test_a_new_hospital_is_an_entry_in_params_and_its_data_is_versioned(copy, hospital, tmp_path):
    export_with_identifiers(hospital, copy.folder / "data/raw/mine")
    copy.run(f"dvc add data/raw/mine && dvc remote add --default store {tmp_path / 'remote'}")
    entry = {"role": "external", "reader": "table", "source": "data/raw/mine"}
    copy.edit_params(lambda params: params["cohorts"].update(mine=entry))
    copy.edit_params(lambda params: params.update(model_card={"ethics": "<script>1</script>"}))
    stages = copy.repro()
    assert {"ingest@mine", "predict@chexdet", "evaluate"} < stages
    assert not any(stage.startswith("bundle") for stage in stages)
    copy.commit()

    assert "Set cohorts.mine.show_films to true" in copy.log
    assert [
        path for path in copy.folder.glob("outputs/gallery/**/*.*") if "mine" in str(path)
    ] == []
    assert copy.published_files_with(b"PLANTED") == []
    kept = pd.read_parquet(copy.folder / "data/cohorts/mine/images.parquet").to_csv()
    assert "PLANTED-MRN" in kept
    assert "PLANTED-TAG" not in kept
    dossier = (copy.folder / "outputs/dossiers/chexnet.html").read_text()
    assert "1 not an image" in dossier
    assert "&lt;script&gt;1" in dossier

    metrics, labels = copy.folder / "outputs/metrics.csv", copy.folder / "data/raw/mine/labels.csv"
    with_mine = metrics.read_text(), labels.read_text()
    assert "\nmine," in with_mine[0]
    copy.run("dvc push && git checkout --quiet HEAD~ && dvc checkout")
    assert "\nmine," not in metrics.read_text()
    copy.run("git checkout --quiet - && rm -rf data/raw/mine outputs .dvc/cache .cache && dvc pull")
    assert (metrics.read_text(), labels.read_text()) == with_mine
    assert copy.repro() == {"configure", "promote"}


def test_a_dossier_follows_its_model_and_a_verdict_owns_up_to_mended_labels(upgraded, tab):
    workspace, study = Workspace(upgraded), cxrgate.Study(upgraded)
    dossiers = study.folder / "outputs/dossiers"
    study.registry.rollback(reason="It <b>missed</b> a tension pneumothorax")
    workspace.run_stages("promote")
    said = first_screen(tab, dossiers / "chexnet.html")
    assert "Rolled back: chexnet, version 1" in said
    assert 'It was rolled back ("It <b>missed</b>' in said
    assert "Refused: chexdet" in first_screen(tab, dossiers / "chexdet.html")

    key = pd.read_csv(study.folder / "outputs/worklists/chexdet/keys/away.csv")
    assert not workspace.folder.joinpath("outputs/worklists/chexnet").exists()
    sheet = study.folder / "data/raw/away/labels.csv"
    labels = pd.read_csv(sheet)
    labels.loc[labels["path"] == key.query("label == 0")["path"].iloc[0], "effusion"] = 1
    labels.to_csv(sheet, index=False)
    assert "The labels of away have changed for effusion" in " ".join(
        workspace.run_stages().split()
    )


def test_a_new_rule_for_thresholds_or_a_return_to_old_settings_retrains_nothing(copy):
    def bundled(change):
        copy.edit_params(change)
        with chdir(copy.folder):
            said = support.cxrgate("stage", "bundle", "chexnet")
        return "training on" in said, read_manifest(copy.folder / "outputs/bundles/chexnet")

    def with_epochs(epochs):
        return lambda params: params["models"]["chexnet"]["recipe"].update(epochs=epochs)

    first = read_manifest(copy.folder / "outputs/bundles/chexnet")
    # A colleague's clone has the bundle from `dvc pull`, and no cache.
    shutil.rmtree(copy.folder / ".cache/trainings")
    trained, ruled = bundled(
        lambda params: params.update(thresholds={"sensitivity": 0.3, "confidence": 0.5})
    )
    assert (trained, ruled.weights_sha256) == (False, first.weights_sha256)
    assert ruled.thresholds != first.thresholds

    trained, shorter = bundled(with_epochs(1))
    assert trained
    assert shorter.weights_sha256 != first.weights_sha256
    trained, again = bundled(with_epochs(EPOCHS["chexnet"]))
    assert (trained, again.sha256) == (False, ruled.sha256)


def test_the_same_tables_in_other_bytes_change_no_bundle_or_verdict(upgraded):
    study = cxrgate.Study(upgraded)
    before = study.verdict("chexnet").basis
    for table in upgraded.glob("data/splits/**/*.parquet"):
        pd.read_parquet(table).to_parquet(table, compression="gzip")
    assert Workspace(upgraded).run_stages("bundle", "bundle").count("is up to date") == 2
    assert study.verdict("chexnet").basis == before


def test_a_bundle_that_was_damaged_is_exported_again(upgraded):
    manifest = upgraded / "outputs/bundles/chexdet/bundle.json"
    weights = read_manifest(manifest.parent).weights_sha256
    manifest.write_text("{")
    assert "training on" not in Workspace(upgraded).run_stages("bundle", "bundle")
    assert read_manifest(manifest.parent).weights_sha256 == weights
