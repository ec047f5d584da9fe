"""What MLflow shows of a model: its logged model, its data sets, its description and dossier."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import mlflow
import pandas as pd
import pytest

from cxrgate.data.counts import CohortCounts
from cxrgate.registry.choice import Contest
from cxrgate.registry.datasets import CohortInput
from cxrgate.registry.judging import judge_all
from cxrgate.registry.publication import ExportedModel, publish, run_of
from cxrgate.report.dossier.page import in_brief, write_dossier
from cxrgate.training.records import TrainingRecord
from tests.gates.support import study
from tests.registry.support import (
    candidate,
    design_of,
    open_ledger,
    problems,
    roll_back,
    run_promotion,
    terms,
)
from tests.report.browser import LAPTOP, follow_every_link, read_on_both_screens
from tests.report.test_dossier import dossier
from tests.servers import running_minio, serving
from tests.support import FINDINGS, free_port, tiny_model

COHORT = CohortInput("b", "1" * 64, True, CohortCounts(films=6, patients=5, findings={}), False)
METRICS = pd.DataFrame(
    [
        ("internal", "mass", "auc", 0.5, 0.4),
        ("b", "mass", "auc", 0.9, 0.6),
        ("b", "nodule", "auc", 0.8, 0.7),
        ("b", "effusion", "auc", None, None),
    ],
    columns=["cohort", "finding", "metric", "estimate", "ci_low"],
)


def logged(model, cohort=COHORT):
    """Log the results as a run of the study does, and give the run and its one logged model."""
    published = publish(ledger := open_ledger(), model, None)
    published.log_results(METRICS, [cohort], "0" * 40)
    client = ledger.connection.client
    (own,) = client.search_logged_models([ledger.connection.experiment_id])
    return client.get_run(published.run.info.run_id), own


def show(published):
    write_dossier(shown := dossier(study()), page := Path("page.html"))
    published.attach_dossier(page, shown.verdict, in_brief(shown))


def version_and_verdict():
    client = open_ledger().connection.client
    version = client.get_model_version("study", "1")
    return version, client.get_run(version.run_id).data.tags["verdict"]


def test_results_are_logged_once_and_a_changed_cohort_is_a_new_data_set():
    run_promotion(good := candidate("good"))
    (_, first), (run, model) = logged(good), logged(good)
    assert [output.model_id for output in run.outputs.model_outputs] == [first.model_id]
    assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": "study", "version": "1"}]
    assert len(model.metrics) == 4
    assert run.data.metrics == pytest.approx(
        {
            "mean_internal_auc": 0.5,
            "mean_external_auc": 0.85,
            "lowest_external_auc": 0.8,
            "lowest_external_auc_ci_low": 0.7,
        }
    )
    run, _ = logged(good, replace(COHORT, id="2" * 64))
    assert sorted(own.dataset.digest for own in run.inputs.dataset_inputs) == ["1" * 12, "2" * 12]


@pytest.mark.parametrize("lost", ["its files", "itself"])
def test_a_lost_logged_model_harms_no_champion_and_is_rebuilt(lost):
    run_promotion(good := candidate("good"))
    _, model = logged(good)
    shutil.rmtree("mlartifacts/models")
    if lost == "itself":
        open_ledger().connection.client.delete_logged_model(model.model_id)
    assert problems() == []
    _, model = logged(good)
    bundle = Path("mlartifacts/models", model.model_id, "artifacts/data/good")
    assert (design_of(bundle)["name"], len(model.metrics)) == ("good", 4)


def test_a_run_has_the_recipe_as_it_was_written(films):
    written = tiny_model("chexdet", fit_anchors=True)
    fitted = written.fitted_to(films.cohort, FINDINGS)
    record = candidate("good").training
    lineage = record.lineage.model_copy(update={"config": fitted, "written": written})
    record.model_copy(update={"lineage": lineage}).save(path := Path("training.json"))
    model = ExportedModel.at("good", Path("bundles/good"), TrainingRecord.load(path))
    params = run_of(open_ledger().connection, model).data.params
    assert (fitted.recipe.fit_anchors, params["recipe.fit_anchors"]) == (False, "True")


def test_each_candidate_that_passed_is_told_why_it_was_chosen_or_not():
    def reasons(*models):
        judged = judge_all(open_ledger(purpose="record"), models, terms())
        return [Contest(judged, judged.state).why(own) for own in judged.candidates]

    lucky, bad = candidate("lucky", auc=0.99, validation_auc=0.85), candidate("bad", auc=0.6)
    figure = "Its selection score on the validation films is"
    assert reasons(lucky, bad, candidate("good")) == [
        f"It was not chosen. {figure} 0.850, against 0.900 for good.",
        None,
        f"It was chosen from 2 candidates that passed. {figure} 0.900, against 0.850 for lucky.",
    ]
    assert reasons(lucky, bad) == ["It was chosen as the only candidate that passed.", None]
    run_promotion(lucky)
    assert reasons(lucky) == ["It was chosen again as the only candidate that passed."]


def test_a_champion_that_is_refused_after_it_left_the_study_no_longer_says_passed():
    show(run_promotion(candidate("old")).published["old"])
    version, verdict = version_and_verdict()
    assert (version.description.split(",")[0], verdict) == ("Passed", "pass")
    run_promotion(candidate("new", auc=0.6), auc_floor=0.95)
    version, verdict = version_and_verdict()
    assert (version.description.split(",")[0], verdict) == ("Refused", "fail")


def test_a_rollback_replaces_the_description_the_runs_verdict_and_the_dossier(tab):
    show(run_promotion(candidate("good")).published["good"])
    roll_back("it <b>misses</b> masses")
    version, verdict = version_and_verdict()
    assert (version.description.startswith("Rolled back on"), verdict) == (True, "rolled back")
    assert "pass" not in version.description.lower()
    read_on_both_screens(tab, *Path().absolute().glob("mlartifacts/*/artifacts/dossier.html"))
    assert "it <b>misses</b> masses" in tab.inner_text("body")


def test_a_version_leads_to_its_dossier_whose_links_work_on_a_server_with_s3(
    study_folder, monkeypatch, tab
):
    address = f"http://127.0.0.1:{(port := free_port())}"
    options = f"--host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///mlflow.db"
    options += " --no-serve-artifacts --default-artifact-root s3://studies/mlflow"
    with running_minio(study_folder) as variables:
        for name, value in (
            variables | {"MLFLOW_S3_ENDPOINT_URL": variables["S3_ENDPOINT"]}
        ).items():
            monkeypatch.setenv(name, value)
        with serving(
            [sys.executable, "-m", "mlflow", "server", *options.split()],
            lambda: urlopen(f"{address}/health"),
            env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        ):
            monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
            show(run_promotion(good := candidate("good")).published["good"])
            _, model = logged(good)
            files = mlflow.artifacts.list_artifacts(model.artifact_location)
            assert model.artifact_location.startswith("s3://")
            assert "MLmodel" in [Path(file.path).name for file in files]

            def is_unwanted(url):
                return "/assistant/" in url or not url.startswith(
                    (address, variables["S3_ENDPOINT"])
                )

            with tab.context.browser.new_page(viewport=LAPTOP) as page:
                page.route(is_unwanted, lambda route: route.abort())
                page.set_default_timeout(120_000)
                page.goto(f"{address}/#/models/study/versions/1")
                assert page.get_by_text("Passed, as of 2026-03-04.").inner_text()
                # A click would load all of MLflow's pages again, in a new tab.
                link = page.get_by_role("link", name="dossier.html")
                page.goto(link.evaluate("link => link.href"))
                frame = page.frame_locator("iframe.mlflow-html-iframe")
                assert "Passed: net" in frame.locator("#opening").inner_text()
                follow_every_link(frame)
