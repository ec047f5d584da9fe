import json
import re

import mlflow
import pandas as pd
import pytest

from cxrgate import Study
from cxrgate.training.records import TrainingRecord
from tests.report.browser import first_screen, read_on_both_screens
from tests.support import FINDINGS


def parent_runs(workspace):
    client = workspace.mlflow
    experiment = client.get_experiment_by_name("synthetic-demo").experiment_id
    return {run.info.run_name: run for run in client.search_runs([experiment])}


def tuning_of(workspace, model):
    record = workspace.folder / "outputs/bundles" / model / "training.json"
    return TrainingRecord.load(record).lineage.tuning


def test_repro_ends_with_the_verdicts_and_leaves_git_clean(finished):
    ending = finished.log[finished.log.index("Running stage 'promote'") :]
    assert "Running stage" not in ending[1:]
    for words in ("chexnet", "chexdet", "Champion:", "a staged demonstration, not evidence"):
        assert words in ending
    assert finished.status == "?? dvc.lock\n"


def test_a_model_is_audited_on_every_held_out_cohort(finished):
    for cohort in ("internal", "hospital_b"):
        reliance = Study(finished.folder).predictions("chexnet", cohort).reliance
        shares = reliance.query("metric == 'transplant_share'")
        assert shares["finding"].tolist() == FINDINGS


def test_the_result_tables_keep_the_contract(finished):
    metrics = pd.read_csv(finished.folder / "outputs/metrics.csv")
    columns = "cohort model finding metric estimate se ci_low ci_high n_pos n_neg reason"
    assert list(metrics.columns[:11]) == columns.split()
    assert set(metrics["cohort"]) == {"internal", "hospital_b"}
    assert set(metrics["model"]) == {"chexnet", "chexdet"}
    assert {"auc", "wafroc", "wafroc1", "sensitivity_at_1fp", "ppv"} < set(metrics["metric"])
    assert (metrics["estimate"].notna() | metrics["reason"].notna()).all()


def test_a_repeated_model_gets_figures_over_its_seeds_and_a_tuned_cut_is_exported(fresh):
    def repeat(params):
        recipe = params["models"]["chexnet"]["recipe"] | {"epochs": 1}
        quick = params["models"]["chexnet"] | {"box_cut": "tuned", "recipe": recipe, "tuning": None}
        params["models"] = {"quick": quick, "again": {"repeats": "quick", "seed": 7}}

    fresh.edit_params(repeat)
    fresh.run_stages(last="evaluate")
    first, second = (
        json.loads((fresh.folder / f"outputs/bundles/{name}/bundle.json").read_text())
        for name in ("quick", "again")
    )
    assert (first["training"]["seed"], second["training"]["seed"]) == (1, 7)
    assert len(first["settings"]["box_cut"]) == 4
    assert set(first["settings"]["box_cut"]) != {0.6}

    wanted = "cohort == 'internal' and metric == 'auc' and finding == 'effusion'"
    each, (both,) = (
        pd.read_csv(fresh.folder / f"outputs/{name}.csv").query(wanted)["estimate"]
        for name in ("metrics", "over_seeds")
    )
    assert each.nunique() == 2
    assert both == pytest.approx(each.mean())
    assert "quick (2 seeds)" in (fresh.folder / "outputs/results.md").read_text()


def test_a_run_holds_its_params_curves_evidence_trials_and_checkpoint(finished):
    runs, client = parent_runs(finished), finished.mlflow
    run = runs["chexdet"]
    winner = max(tuning_of(finished, "chexdet").trials, key=lambda trial: trial.value)
    assert float(run.data.params["recipe.learning_rate"]) == winner.settings["learning_rate"]
    assert len(client.get_metric_history(run.info.run_id, "validation/wafroc")) == 2
    assert run.data.tags["mlflow.source.git.commit"] == finished.run("git rev-parse HEAD~").strip()
    assert run.data.tags["git.dirty"] == "false"
    assert {"sha256.development", "sha256.cohort.hospital_b"} < run.data.tags.keys()
    assert runs["chexdet trial 1"].data.tags["mlflow.parentRunId"] == run.info.run_id
    artifacts = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
    assert {"checkpoint", "dossier.html", "gallery", "plots", "verdict.json"} < artifacts


def test_no_id_of_a_private_internal_cohort_is_published(finished):
    assert b"hospital_a-000" in (finished.folder / "data/raw/hospital_a/labels.csv").read_bytes()
    assert finished.published_files_with(b"hospital_a-000") == []
    assert finished.published_files_with(b"hospital_a") != []


def test_mlflow_marks_the_chosen_trial_and_a_version_says_what_was_decided(finished):
    client = finished.mlflow
    experiment = client.get_experiment_by_name("synthetic-demo").experiment_id
    runs = {run.info.run_name: run for run in client.search_runs([experiment])}
    tuning = tuning_of(finished, "chexdet")
    for trial in tuning.trials:
        run = runs[f"chexdet trial {trial.number}"]
        assert (run.data.tags["chosen"] == "true") == (trial == tuning.winner)
        seconds = (run.info.end_time - run.info.start_time) / 1000
        assert seconds == pytest.approx((trial.ended - trial.started).total_seconds(), abs=0.01)
    run = runs["chexdet"].data
    assert (run.tags["role.hospital_a"], run.tags["role.hospital_b"]) == ("internal", "external")
    champion = client.get_model_version_by_alias("synthetic-demo", "champion")
    for number in ("1", "2"):
        description = client.get_model_version("synthetic-demo", number).description
        assert description.startswith("Passed, as of ")
        assert all(text in description for text in ("dossier.html", "Passed all", "Not asked: "))
        is_chosen = "It was chosen from 2 candidates that passed. Its selection" in description
        assert is_chosen == (number == str(champion.version))


def test_a_run_has_its_cohorts_its_logged_model_and_few_metrics(finished):
    run, client = parent_runs(finished)["chexdet"], finished.mlflow
    run, study = client.get_run(run.info.run_id), Study(finished.folder)
    inputs = {own.dataset.name: own for own in run.inputs.dataset_inputs}
    contexts = {name: own.tags[0].value for name, own in inputs.items()}
    assert contexts == {"hospital_a": "training", "hospital_b": "evaluation"}
    external, cohort = inputs["hospital_b"].dataset, study.cohort("hospital_b")
    assert external.digest == cohort.id[:12]
    assert json.loads(external.profile)["films"] == len(cohort.images)

    (output,) = run.outputs.model_outputs
    model = client.get_logged_model(output.model_id)
    commit = finished.run("git rev-parse HEAD~").strip()
    assert (model.name, model.tags["mlflow.source.git.commit"]) == ("chexdet", commit)
    assert commit in external.source

    table = client.load_table(run.info.experiment_id, "figures.json", [run.info.run_id])
    assert len(table) == len(study.metrics().query("model == 'chexdet'"))
    aucs = table.query("cohort == 'hospital_b' and metric == 'auc'")["estimate"]
    headlines = {metric.key: metric.value for metric in model.metrics}
    assert headlines.items() < run.data.metrics.items()
    assert headlines["mean_external_auc"] == pytest.approx(aucs.sum() / len(FINDINGS))
    assert headlines["lowest_external_auc"] == pytest.approx(aucs.min())
    assert len(headlines) == 8
    assert not any(name.startswith("hospital_b") for name in run.data.metrics)


def test_each_dossier_gives_its_models_standing_and_fetches_nothing(finished, tab):
    folder = finished.folder / "outputs/dossiers"
    champion = finished.mlflow.get_model_version_by_alias("synthetic-demo", "champion")
    for model in ("chexnet", "chexdet"):
        said = first_screen(tab, folder / f"{model}.html")
        assert "a staged demonstration, not evidence" in said
        assert ("It is the champion." in said) == (model == champion.tags["model"])
        assert "there is no champion" not in tab.inner_text("body").lower()
        assert set(re.findall(r'(?:src|href)="(\w+:)', tab.content())) == {"data:"}
    read_on_both_screens(tab, folder / "_comparison.html")


@pytest.mark.parametrize("reference", ["@champion", "/1", "/2"])
def test_a_registered_model_scores_a_dicom_file_as_the_evaluation_did(
    finished, monkeypatch, reference
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", finished.tracking_uri)
    client = finished.mlflow
    version = (
        client.get_model_version_by_alias("synthetic-demo", "champion")
        if reference == "@champion"
        else client.get_model_version("synthetic-demo", reference[1:])
    )
    film = "films/hospital_b-00003-0.dcm"
    model = mlflow.pyfunc.load_model(f"models:/synthetic-demo{reference}")
    served = model.predict(
        {"image": [(finished.folder / "data/raw/hospital_b" / film).read_bytes()]}
    )

    predictions = finished.folder / "outputs/predictions" / version.tags["architecture"]
    scores = pd.read_parquet(predictions / "hospital_b/scores.parquet").set_index("image_id")
    evaluated = scores.loc[film].set_index("finding")["score"]
    assert served.iloc[0].to_dict() == pytest.approx(evaluated.to_dict(), abs=1e-5)


def test_dvc_shows_metrics_and_plots(finished):
    assert "chexdet.hospital_b.mean_auc" in finished.run("dvc metrics show")
    finished.run("dvc plots show")
    page = (finished.folder / "dvc_plots/index.html").read_text()
    assert "ROC, synthetic-demo" in page
    assert "lesion_sensitivity" in page


def test_a_lost_database_is_rebuilt_without_training(finished, copy):
    (copy.folder / "mlflow.db").unlink()
    assert copy.repro() == {"configure", "promote"}
    before, after = parent_runs(finished), parent_runs(copy)
    assert after.keys() == before.keys()
    for name, run in after.items():
        assert run.info.run_id != before[name].info.run_id
        assert run.data.metrics == before[name].data.metrics
        assert run.data.params == before[name].data.params
    aliases = [
        one.mlflow.get_registered_model("synthetic-demo").aliases for one in (finished, copy)
    ]
    assert aliases[0] == aliases[1] != {}
