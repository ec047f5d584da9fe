"""docs/tutorial.md, done as it is written. The stages run in this process, in DVC's order."""

import shlex
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML

from cxrgate import Study
from tests.servers import blocks_of
from tests.study.conftest import Workspace
from tests.support import cxrgate, read_params

START, JUDGE, TRAIN, PREDICT = blocks_of("tutorial.md")
(WRITE_MODEL,) = blocks_of("tutorial.md", "python")
PARAMS, ADDITIONS = blocks_of("tutorial.md", "yaml")


def repro(workspace):
    """Like DVC, draw and read only the cohort that is new."""
    cohorts = read_params(workspace.folder)["cohorts"]
    (new,) = (name for name in cohorts if not Path("data/cohorts", name).exists())
    workspace.run_stages(last="configure")
    for stage in ("phantoms", "ingest"):
        cxrgate("stage", stage, new)
    return workspace.run_stages("split")


def follow(commands, monkeypatch):
    """Give what the last command printed."""
    for line in commands.splitlines():
        match shlex.split(line):
            case ["cd", folder]:
                monkeypatch.chdir(folder)
                printed = ""
            case ["dvc", "repro"]:
                printed = repro(Workspace(Path.cwd()))
            case ["cxrgate", *arguments]:
                printed = cxrgate(*arguments)
            case _:
                raise AssertionError(f"This test cannot run `{line}`.")
    return printed


def add_entries(params):
    for heading, entries in YAML(typ="safe").load(ADDITIONS).items():
        params[heading] |= entries


def test_the_tutorial_refuses_the_vendors_model_and_promotes_the_trained_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(START, monkeypatch)
    exec(WRITE_MODEL, {})
    Path("params.yaml").write_text(PARAMS)
    follow(JUDGE, monkeypatch)

    checks = Study(Path.cwd()).verdict("vendor").to_frame()
    assert "external_auc" in checks.query("outcome == 'fail'")["gate"].tolist()
    assert Path("outputs/dossiers/vendor.html").is_file()
    assert Path("outputs/worklists/vendor/north.csv").is_file()
    assert Path("data/cohorts/north/contact_sheet.png").is_file()
    assert Path("data/cohorts/north/rejected.csv").is_file()

    Workspace(Path.cwd()).edit_params(add_entries)
    assert "ours" in follow(TRAIN, monkeypatch)
    assert Study(Path.cwd()).registry.status().champion.model == "ours"
    assert Path("outputs/dossiers/ours.html").is_file()
    assert Path("outputs/dossiers/_comparison.html").is_file()

    follow(PREDICT, monkeypatch)
    scores = pd.read_csv("outputs/new/scores.csv")
    assert scores["finding"].tolist() == ["cardiomegaly"]
    assert scores["decision"].isin([0, 1]).all()
