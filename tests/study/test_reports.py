"""A labeller trained through pipelines/reports, and what it is then used for."""

import json
import random
import shutil
import textwrap

import mlflow
import pandas as pd
import pytest

from cxrgate.errors import InputError
from cxrgate.labeller.review import score_sample
from cxrgate.labeller.synthetic import make_report
from tests.study.conftest import Workspace, new_workspace
from tests.support import FINDINGS, cxrgate

REPORT = "There is a small left pleural effusion. No pneumothorax. Possible pneumonia."


# The labeller's dvc.yaml runs here and nowhere else.
pytestmark = pytest.mark.processes


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    checkout = new_workspace(tmp_path_factory.mktemp("reports"))
    workspace = Workspace(checkout.folder / "pipelines/reports")
    workspace.edit_params(lambda params: params["sources"]["made_up"].update(reports=900))
    workspace.edit_params(lambda params: params["labels"].append("goitre"))
    workspace.commit()
    workspace.repro()
    return workspace


@pytest.fixture
def label(pipeline, tmp_path):
    def labels_of(texts, *options, out="truth.csv"):
        sheet, model = tmp_path / "reports.csv", pipeline.folder / "outputs/labeller"
        pd.DataFrame(list(texts.items()), columns=["Image ID", "Text"]).to_csv(sheet, index=False)
        cxrgate("label", sheet, "--model", model, "--out", tmp_path / out, *options)
        parquet = out.endswith(".parquet")
        truth = (
            pd.read_parquet(tmp_path / out)
            if parquet
            else pd.read_csv(tmp_path / out, dtype={0: str})
        )
        assert set(truth["label_source"]) == {"model"}
        return truth.pivot(index="image_id", columns="finding", values="label").fillna(-1)

    return labels_of


def test_the_pipeline_learns_and_reports_every_level(pipeline):
    figures = pd.read_csv(pipeline.folder / "outputs/metrics.csv").set_index(
        ["level", "label", "metric"]
    )
    for level in ("report", "segment", "seen_segment", "unseen_segment"):
        assert figures.loc[(level, "macro", "f1"), "estimate"] > 0.9
    assert figures.loc[("schema", "strict", "f1"), "ci_low"] > 0.8
    assert figures.loc[("schema", "boundaries", "windiff"), "estimate"] < 0.05
    assert figures.loc[("report", "non_findings_macro", "f1"), "estimate"] > 0.9
    assert "too few" in figures.loc[("report", "goitre", "f1"), "reason"]
    assert "Synthetic reports" in pipeline.log
    assert pipeline.run("git status --porcelain") == "?? pipelines/reports/dvc.lock\n"


def test_it_is_registered_once_without_any_reports_text_and_outlives_the_database(
    pipeline, tmp_path, monkeypatch
):
    assert pipeline.published_files_with(b"lungs are clear") == []
    checkout = shutil.copytree(pipeline.folder.parents[1], tmp_path / "copy", symlinks=True)
    copy = Workspace(checkout / "pipelines/reports")
    (copy.folder / "mlflow.db").unlink()
    assert copy.repro() == {"configure", "publish"}
    monkeypatch.chdir(copy.folder)
    cxrgate("stage", "labeller", "publish")
    (version,) = copy.mlflow.search_model_versions()
    logged = copy.mlflow.get_run(version.run_id).data.metrics
    assert {"report/macro/f1_ci_low", "pretraining/loss/total", "loss/total"} < logged.keys()

    monkeypatch.setenv("MLFLOW_TRACKING_URI", copy.tracking_uri)
    served = mlflow.pyfunc.load_model("models:/synthetic-reports/1").predict({"text": [REPORT, ""]})
    assert served["effusion"].fillna(-1).tolist() == [1, -1]


def test_the_form_of_a_report_does_not_change_its_labels(label):
    forms = {
        "001": REPORT,
        "capitals": REPORT.upper(),
        "wrapped": textwrap.fill(REPORT, 15),
        "headed": f"INDICATION: rule out mass\nFINDINGS: {REPORT}",
        "long": "The lungs are clear. " * 400 + REPORT,
    }
    labels = label(forms, out="truth.parquet")[
        ["effusion", "mass", "pneumonia", "pneumothorax", "goitre"]
    ]
    assert labels.T.to_dict("list") == {name: [1, 0, -1, 0, -1] for name in forms}


def test_an_empty_report_is_unknown(label):
    assert (label({"a": "", "b": "INDICATION: rule out pneumonia"}) == -1).all(axis=None)


@pytest.mark.parametrize(("policy", "hedged"), [("positive", 1), ("negative", 0), ("unknown", -1)])
def test_a_hedged_finding_follows_the_policy_and_a_stated_one_does_not(label, policy, hedged):
    labels = label({"a": REPORT, "b": REPORT + " There is pneumonia."}, "--hedged", policy)
    assert labels["pneumonia"].tolist() == [hedged, 1]


def test_the_words_behind_a_label_are_given_as_text(label, tmp_path):
    label({"=1+1": REPORT + " <script>"})
    evidence = pd.read_csv(tmp_path / "truth_evidence.csv").set_index("finding")
    assert evidence.loc["effusion", ["image_id", "words"]].tolist() == [
        "'=1+1",
        "There is a small left pleural effusion.",
    ]
    page = (tmp_path / "truth.html").read_text()
    assert '<mark class="insufficient">Possible pneumonia.' in page
    assert "<script" not in page


def test_bad_input_is_refused_and_writes_nothing(label, tmp_path):
    with pytest.raises(InputError, match="row 2: a report of 100,001 characters"):
        label({"a": "x" * 100_001})
    with pytest.raises(InputError, match="has two reports"):
        label({"a": REPORT, " a": REPORT})
    with pytest.raises(InputError, match="would overwrite the reports"):
        label({"a": REPORT}, out="reports.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["reports.csv"]


def test_a_study_trains_on_its_reports_and_does_not_gate_on_them(pipeline, fresh, hospital):
    export = shutil.copytree(hospital, fresh.folder / "data/raw/mine")
    sheet, draw = pd.read_csv(export / "labels.csv"), random.Random(0)
    texts = [make_report(draw, row.index[row == 1]).text for _, row in sheet[FINDINGS].iterrows()]
    pd.DataFrame({"image_id": sheet["path"], "text": texts}).to_csv(export / "reports.csv")
    sheet[["path", "patient_id"]].to_csv(export / "labels.csv", index=False)
    labeller = shutil.copytree(pipeline.folder / "outputs/labeller", fresh.folder / "labeller")
    reports = {"sheet": "reports.csv", "labeller": "labeller", "hedged": "positive"}
    entry = {"reader": "table", "source": "data/raw/mine", "reports": reports}
    built_in = {"sheet": "reports.csv", "hedged": "positive", "review": "sample.csv"}
    cohorts = {
        "mine": entry | {"role": "internal"},
        "again": entry | {"role": "external", "reports": built_in},
    }
    sample, options = fresh.folder / "sample.csv", ["--size", 20, "--hedged", "positive"]
    cxrgate(
        "review", "draw", export / "reports.csv", "--out", sample, "--finding", "effusion", *options
    )
    drawn = pd.read_csv(sample)
    drawn["effusion"] = drawn["image_id"].map(sheet.set_index("path")["effusion"])
    drawn.to_csv(sample, index=False)
    fresh.edit_params(lambda params: params.update(phantoms={}, cohorts=cohorts))
    fresh.edit_params(
        lambda params: params.update(models={"net": params["models"]["chexnet"] | {"tuning": None}})
    )

    assert "net: training on" in fresh.run_stages()
    truth = pd.read_parquet(fresh.folder / "data/cohorts/mine/truth.parquet")
    read = truth.pivot(index="image_id", columns="finding", values="label").loc[sheet["path"]]
    is_right = read[FINDINGS].fillna(-1).to_numpy() == sheet[FINDINGS].to_numpy()
    # A report that says "no change" leaves the findings that it does not name unknown.
    assert is_right[["no change" not in text.lower() for text in texts]].mean() > 0.9
    assert is_right[read[FINDINGS].notna().to_numpy()].mean() > 0.9
    checks = json.loads((fresh.folder / "outputs/verdicts/net.json").read_text())["checks"]
    assert any("its truth is model-labelled" in check["reason"] for check in checks)
    page = (fresh.folder / "outputs/dossiers/net.html").read_text()
    trained, by_rule = page.split('<section class="cohort">')[1:3]
    assert "There are no figures for how often they are right" in trained
    assert str(score_sample(sample).findings["effusion"].recall) in by_rule
    assert "not checked" in by_rule
    assert "labels mined from reports" not in page

    watched = fresh.folder / "outputs/fingerprints/ingest/mine"
    before = watched.read_text()
    with (labeller / "labeller.json").open("a") as manifest:
        manifest.write("\n")
    fresh.run_stages(last="configure")
    assert watched.read_text() != before
