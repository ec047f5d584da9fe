"""pipelines/paper, shrunk, on synthetic phantoms in the public data sets' layouts."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from tests.study import layouts
from tests.study.conftest import Workspace, new_workspace
from tests.support import FINDINGS, tiny_model, write_phantoms


def shrink(params):
    params |= {"findings": [*FINDINGS, "mass"], "split": {"validation": 0.2, "test": 0.3}}
    params["cohorts"]["chexpert"]["extra_findings"] = ["lung_lesion", "lung_opacity"]
    params["gates"]["findings"] = ["effusion", "nodule_or_mass"]
    # The other seven differ from these in `fraction` alone.
    params["models"] = {
        name: tiny_model(model["architecture"]).model_dump()
        | {key: model[key] for key in ("fraction", "extra_cohorts") if key in model}
        for name, model in params["models"].items()
        if name in params["paper"]["compared"]
    }


def write_reads(test_set, path):
    """Simulate three readers, who each get one call in ten wrong."""
    truth = pd.read_parquet(test_set / "truth.parquet").astype({"label": bool})
    truth["image_id"] = truth["image_id"].str.removeprefix("own/")
    reads = truth.merge(pd.DataFrame({"reader": ["a", "b", "c"]}), how="cross")
    reads["label"] ^= np.random.default_rng(0).random(len(reads)) < 0.1
    reads.to_csv(path, index=False)


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    root = new_workspace(tmp_path_factory.mktemp("paper")).folder
    raw = root / "data/raw"
    write_phantoms(raw / "own", patients=120)
    # NIH-Google merges nodule with mass, which phantoms lack, so their consolidation stands in.
    labels = pd.read_csv(raw / "own/labels.csv")
    labels.assign(mass=labels["pneumonia"]).to_csv(raw / "own/labels.csv", index=False)
    layouts.write_nih(raw / "nih", 30)
    layouts.write_padchest(raw / "padchest", 20)
    layouts.write_chexpert(raw / "chexpert", 20)

    study = Workspace(root / "pipelines/paper")
    study.edit_params(shrink)
    study.run_stages(last="split")
    write_reads(study.folder / "data/splits/held_out/internal", raw / "reads.csv")
    study.run_stages("audit_data")
    return study.folder / "outputs"


@pytest.mark.processes
def test_dvc_finds_eleven_trainings(fresh):
    stages = fresh.run("cd pipelines/paper && dvc stage list --name-only").split()
    assert sum(stage.startswith("bundle@") for stage in stages) == 11


def test_the_study_writes_the_papers_tables_and_figures(outputs):
    tables = (outputs / "paper/tables.md").read_text()
    assert re.findall(r"## Table (\w+)\. (\w+) .+ cohort (\w+)", tables) == [
        ("1", "AUC", "nih_google"),
        ("2", "AUC", "padchest"),
        ("3a", "wAFROC1", "nih_boxes"),
        ("3b", "wAFROC", "nih_boxes"),
    ]
    assert "| chexnet_100 | chexnet_100_plus | p vs chexnet_100 | chexdet_20 |" in tables
    figures = {path.stem for path in outputs.glob("paper/*.png")}
    assert figures == {"figure_2", "figure_3", "figure_4", "figure_5", "annotation_budget"}
    assert set(pd.read_csv(outputs / "paper/reader_comparisons.csv")["reader"]) == set("abc")


def test_only_the_model_that_names_an_extra_cohort_learns_its_films_and_findings(outputs):
    plain, plus = (
        json.loads((outputs / "bundles" / model / "bundle.json").read_text())
        for model in ("chexnet_100", "chexnet_100_plus")
    )
    assert [own["training"]["cohorts"] for own in (plain, plus)] == [["own"], ["chexpert", "own"]]
    assert plus["findings"] == [*plain["findings"], "lung_lesion", "lung_opacity"]
    splits = outputs.parent / "data/splits"
    assert set(pd.read_parquet(splits / "held_out/internal/images.parquet")["cohort"]) == {"own"}


def test_the_budget_divides_the_gain_by_the_boxes_added(outputs):
    budget = pd.read_csv(outputs / "paper/annotation_budget.csv").query("metric == 'auc'")
    fifth, whole = budget.to_dict("records")
    aucs = pd.read_csv(outputs / "metrics.csv").query(
        "model == 'chexdet_100' and cohort == 'internal' and metric == 'auc'"
    )
    # A merged finding would count its parts twice.
    learned = aucs[aucs["finding"] != "nodule_or_mass"]
    assert whole["estimate"] == pytest.approx(learned["estimate"].mean())
    assert 0 < fifth["boxes"] < whole["boxes"] / 2
    assert whole["gain_per_1000_boxes"] == pytest.approx(
        1000 * (whole["estimate"] - fifth["estimate"]) / (whole["boxes"] - fifth["boxes"])
    )
