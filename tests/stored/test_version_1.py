"""Files as the first release wrote them. Never regenerate these."""

import json
import shutil
from pathlib import Path

import mlflow
import pandas as pd
import pytest

import cxrgate
from cxrgate.data.files import hash_file
from cxrgate.gates.verdict import Verdict
from cxrgate.models.manifest import Manifest
from cxrgate.models.model import run_model
from cxrgate.models.network_model import NetworkModel, build_network
from cxrgate.study.stages import LABELLER_STAGES
from cxrgate.training.records import TrainingRecord
from tests.stored.weights import FILM, weights_named
from tests.study.conftest import Workspace

STORED = Path(__file__).parent / "version_1"
MODELS = ["chexnet", "chexdet"]


@pytest.mark.parametrize("model", MODELS)
def test_a_bundle_gives_the_scores_that_it_gave(model):
    manifest = Manifest.load(STORED / f"{model}.json")
    stored = json.loads((STORED / f"{model}_weights.json").read_text())
    network = build_network(manifest.settings, len(manifest.findings)).eval()
    network.load_state_dict(weights_named(stored["shapes"]))
    scores = run_model(NetworkModel(network, manifest.findings), FILM).scores[0].tolist()
    assert scores == pytest.approx(stored["scores"], abs=1e-4)


def test_a_training_record_keeps_its_recipe():
    assert TrainingRecord.load(STORED / "training.json").lineage.config.recipe.steps_for(32) == 2


def test_a_verdict_keeps_the_basis_that_the_ledger_knows_it_by():
    assert Verdict.load(STORED / "verdict.json").basis == (STORED / "basis.txt").read_text().strip()


def test_a_loaded_verdict_hashes_as_its_file_does_though_the_policy_has_gained_keys(tmp_path):
    verdict = Verdict.load(STORED / "verdict.json")
    assert "shortcut_auc_ceiling" not in (STORED / "verdict.json").read_text()
    verdict.save(tmp_path / "again.json")
    assert (
        verdict.sha256 == hash_file(STORED / "verdict.json") == hash_file(tmp_path / "again.json")
    )
    assert verdict.model_copy(update={"checks": []}).sha256 != verdict.sha256


def test_the_ledger_opens_and_cites_the_verdict_that_the_study_holds(stored):
    study = cxrgate.Study(stored / "study")
    promotion = study.registry.history().set_index("action").loc["promote"]
    assert (promotion["model"], promotion["approver"]) == ("chexnet", "Chair")
    (cited,) = study.folder.glob(f"mlartifacts/**/{promotion['verdict_file'][:12]}/verdict.json")
    assert Verdict.load(cited).sha256 == promotion["verdict_file"]
    assert study.registry.status().discrepancies == []


@pytest.mark.parametrize("model", MODELS)
def test_a_studys_model_scores_and_audits_its_cohorts_as_it_did(stored, model):
    study = cxrgate.Study(stored / "study")
    scored = cxrgate.predict(study.model(model), study.cohort("away"))
    earlier = study.predictions(model, "away")
    for now, then in [(scored.scores, earlier.scores), (scored.detections, earlier.detections)]:
        # Another processor may round a near-tie between two boxes the other way.
        best, expected = (
            one.groupby(["image_id", "finding"])["score"].max() for one in (now, then)
        )
        pd.testing.assert_series_equal(best, expected, atol=1e-4)
    audit = cxrgate.audit_model(study.model(model), study.cohort("internal"))
    figures = audit.merge(study.audit(model), on=["finding", "metric", "group"], validate="1:1")
    assert set(audit["metric"]) - set(figures["metric"]) == {"transplant_share", "fixed_point"}
    assert not figures["blocks_y"].any()
    # A map whose hottest cell is at its edge now points at the cell's centre, and not beyond it.
    figures = figures[(figures["metric"] != "pointing_game") | (model == "chexdet")]
    assert figures["estimate_x"].tolist() == pytest.approx(
        figures["estimate_y"].tolist(), abs=0.02, nan_ok=True
    )


def test_the_stages_give_the_same_cohorts_and_figures_again(stored, upgraded):
    before, study = stored / "study", upgraded
    for table in before.glob("data/**/*.parquet"):
        again = pd.read_parquet(study / table.relative_to(before))
        pd.testing.assert_frame_equal(again, pd.read_parquet(table))

    # Scoring again may round otherwise, so the figures are made from the earlier scores.
    shutil.copytree(
        before / "outputs/predictions", study / "outputs/predictions", dirs_exist_ok=True
    )
    Workspace(study).run_stages("evaluate", "evaluate")
    for name in ("metrics", "comparisons", "subgroups"):
        now, then = (pd.read_csv(own / f"outputs/{name}.csv") for own in (study, before))
        now = now[~now["metric"].str.startswith(("fixed_", "pointing_"))].reset_index(drop=True)
        if name != "comparisons":
            # The interval of an area under a curve is now the one that the gates use.
            for table in (now, then):
                is_area = table["metric"].isin(["auc", "afroc", "wafroc", "wafroc1"])
                table.loc[is_area, ["ci_low", "ci_high"]] = 0
        pd.testing.assert_frame_equal(now, then, rtol=1e-9)
    for path in before.glob("outputs/verdicts/*"):
        now, then = Verdict.load(study / path.relative_to(before)), Verdict.load(path)
        assert then.verdict == "pass"
        # The detector's AUC is 0.40, so its pass was wrong.
        refusing = {check.gate for check in now.checks if check.outcome != "pass"}
        assert refusing == ({"skill", "operating_point"} if path.stem == "chexdet" else set())
        # Later releases add checks, reword reasons and may lower a bound. Figures stay.
        figures = ["gate", "finding", "cohort", "estimate", "limit", "positives", "negatives"]
        # Its checks on shortcuts were those of the blanking probes, which are no longer run.
        kept = then.to_frame().query("gate != 'shortcuts'")[figures].round(9)
        assert len(kept.merge(now.to_frame()[figures].round(9))) == len(kept)


def test_registered_versions_still_load_through_mlflow(stored, monkeypatch):
    study = cxrgate.Study(stored / "study")
    film = study.cohort("away").film_paths()[0]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Workspace(study.folder).tracking_uri)
    served = mlflow.pyfunc.load_model("models:/synthetic-stored/2").predict(
        {"image": [film.read_bytes()]}
    )
    expected = study.predictions("chexdet", "away").scores["score"][:2]
    assert served.iloc[0].tolist() == pytest.approx(expected.tolist(), abs=1e-4)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", Workspace(stored / "labeller").tracking_uri)
    labeller = mlflow.pyfunc.load_model("models:/synthetic-reports/1")
    assert labeller.predict({"text": ["There is a pleural effusion."]})["effusion"].item() == 1


@pytest.mark.processes
def test_a_labeller_gives_the_labels_and_figures_that_it_gave(stored, tmp_path):
    folder = stored / "labeller"
    out = tmp_path / "truth.csv"
    cxrgate.label_reports(folder / "reports.csv", labeller=folder / "outputs/labeller", out=out)
    assert out.read_text() == (folder / "labelled/truth.csv").read_text()

    before = pd.read_csv(folder / "outputs/metrics.csv")
    Workspace(folder).run("git init --quiet")
    Workspace(folder).upgrade()
    said = Workspace(folder).run_stages("evaluate", stages=LABELLER_STAGES)
    # Later releases give more rows.
    now = before[["level", "label", "metric"]].merge(pd.read_csv(folder / "outputs/metrics.csv"))
    pd.testing.assert_frame_equal(now, before)
    assert "models:/synthetic-reports/1" in said
