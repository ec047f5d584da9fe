"""From a refusal to a champion, by trials that spend no look."""

import io
import json
import os
import re
import shlex
import subprocess
from contextlib import chdir
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from dvc.cli import main as dvc
from dvc.utils.hydra import apply_overrides
from PIL import Image

from cxrgate import Study
from cxrgate.data.cohort import Cohort
from cxrgate.data.tables import BOXES, TRUTH, conform, load_table, save_table
from cxrgate.errors import InputError
from cxrgate.study import advice
from cxrgate.study.left_out import folds_of
from cxrgate.study.loading import load_validation
from cxrgate.study.repair_cost import repair_cost
from tests.gates.test_shortcuts import checked
from tests.study.conftest import Workspace
from tests.support import cxrgate, read_params, write_params

SIDE = 64
NET = {"architecture": "chexnet", "backbone": "test_resnet", "pretrained": False, "size": SIDE}
RECIPE = {"batch_size": 16, "learning_rate": 0.004, "validations": 1, "precision": "fp32"}
HELD_OUT = ("internal", "away")


def draw(folder, patients, *, marked=False, sites=("north",)):
    """Write synthetic films. Every other one has a lesion, and if `marked`, a marker too.

    At the site "un/like", lesions do not show.
    """
    folder.mkdir(parents=True)
    random, (y, x) = np.random.default_rng(list(folder.name.encode())), np.mgrid[:SIDE, :SIDE]
    rows = []
    for number in range(patients):
        is_ill, site = number % 2, sites[number // 2 % len(sites)]
        film = random.normal(0.5, 0.03) + random.normal(0, 0.03, (SIDE, SIDE))
        depth = 0.35 * (is_ill + random.normal(0, 0.2)) * (site != "un/like")
        film -= depth * np.exp(-((y - 38) ** 2 + (x - 26) ** 2) / 30)
        film[:6, :6] += 0.4 * (marked and is_ill)
        film[-1, :2] = 0, 1
        Image.fromarray((255 * film.clip(0, 1)).astype(np.uint8)).save(folder / f"{number}.png")
        rows.append((f"{number}.png", f"MRN-{folder.name}-{number}", is_ill, site))
    sheet = pd.DataFrame(rows, columns=["path", "patient_id", "effusion", "site"])
    sheet.to_csv(folder / "labels.csv", index=False)


def new_study(folder):
    cxrgate("init", folder)
    workspace = Workspace(folder)
    workspace.run("git config user.name test && git config user.email test@test")
    return workspace


def start(folder, models, **home):
    workspace = new_study(folder)
    draw(folder / "data/raw/home", 240, **home)
    draw(folder / "data/raw/away", 60, sites=["away"])
    cohorts = {
        name: {"role": role, "reader": "table", "source": f"data/raw/{name}"}
        for name, role in {"home": "internal", "away": "external"}.items()
    }
    waivers = dict.fromkeys(["localisation", "operating_point"], "a test of trials")
    gates = {"findings": ["effusion"], "min_positives": 10, "auc_floor": 0.6, "waivers": waivers}
    params = {"name": "tried", "seed": 0, "findings": ["effusion"], "phantoms": {}, "gates": gates}
    split = {"validation": 0.3, "test": 0.25}
    write_params(folder, params | {"cohorts": cohorts, "split": split, "models": models})
    return workspace


@pytest.fixture
def shell(monkeypatch, capfd):
    """Run a line of commands. DVC is real, but it and its stages stay in this process for speed."""

    def run_stage(executable, command, *, env, cwd, **_):
        with mock.patch.dict(os.environ, env), chdir(cwd):
            print(cxrgate(*shlex.split(command)[1:]))

    def run(line):
        for program, *arguments in map(shlex.split, line.split(" && ")):
            if program == "dvc":
                assert dvc(arguments) == 0, capfd.readouterr()
            else:
                subprocess.run([program, *arguments], check=True)
        return capfd.readouterr().out

    monkeypatch.setattr("dvc.stage.run._run", run_stage)
    # DVC would take pytest's options for its own.
    monkeypatch.setattr("sys.argv", ["dvc"])
    return run


def commands_in(printed):
    return re.findall(r"^    ((?:dvc|git) .+)$", printed, re.MULTILINE)


def runs_of(workspace):
    experiment = workspace.mlflow.get_experiment_by_name("tried").experiment_id
    return workspace.mlflow.search_runs([experiment])


def scored_cohorts(folder, model):
    return {path.name for path in (folder / "outputs/predictions" / model).iterdir()}


@pytest.mark.processes
def test_a_refusals_advice_leads_by_trials_that_spend_no_look_to_a_champion(
    tmp_path, monkeypatch, shell
):
    workspace = start(tmp_path, {"net": NET | {"recipe": RECIPE | {"steps": 60}}}, marked=True)
    monkeypatch.chdir(tmp_path)
    refusal = shell("dvc repro")
    assert "shortcuts" in set(Study(".").verdict("net").to_frame().query("outcome == 'fail'").gate)
    ledger = (tmp_path / "ledger/tried/entries.jsonl").read_text()

    commit, repair, *_ = commands_in(refusal)
    shell(commit)
    repaired = shell(repair)
    assert "spent no look" in repaired
    shell("dvc exp run -S models.net.recipe.steps=1")

    assert (tmp_path / "ledger/tried/entries.jsonl").read_text() == ledger
    assert len(workspace.mlflow.search_model_versions()) == 1
    assert scored_cohorts(tmp_path, "net") == {"_validation"}
    assert set(Study(".").metrics()["cohort"]) == {"validation"}
    assert not list(tmp_path.glob("outputs/verdicts/*"))
    assert "MRN-" not in shell("git log --all --patch --text")
    with pytest.raises(InputError, match="The last run was a trial"):
        cxrgate("stage", "promote")

    compare, choose = commands_in(repaired)[-2:]
    shown = shell(f"{compare} --csv")
    table = pd.read_csv(io.StringIO(shown))
    trial = shlex.split(choose)[3]
    shares = table.set_index("Experiment")["net.validation.shortcut_share"]
    assert shares[trial] < 0.2 < shares.max()
    (run,) = (run for run in runs_of(workspace) if run.data.tags.get("dvc.experiment") == trial)
    assert run.data.metrics["validation_shortcut_share"] == pytest.approx(shares[trial])
    assert not any(cohort in key for key in run.data.metrics for cohort in ("internal", "external"))

    judged = shell(choose)
    assert "training on" not in judged
    assert scored_cohorts(tmp_path, "net") == {"_validation", *HELD_OUT}
    champion, verdict = Study(".").registry.status().champion, Study(".").verdict("net")
    assert champion.weights == run.data.tags["sha256.weights"]
    assert (verdict.look.number, verdict.look.candidates) == (2, 1)


def test_a_trial_says_how_each_model_travels_what_repair_cost_and_which_has_no_skill(
    tmp_path, monkeypatch
):
    coin = {"architecture": "scores", "source": "data/raw/coin", "trained_on": ["elsewhere"]}
    sound = RECIPE | {"steps": 50, "repair": {"nuisances": ["surround"]}}
    hasty = RECIPE | {"steps": 1, "repair": {"nuisances": True}}
    models = {"net": NET | {"recipe": sound}, "hasty": NET | {"recipe": hasty}}
    sites = ["north", "north", "north", "south", "south", "un/like"]
    workspace = start(tmp_path, models | {"coin": coin}, sites=sites)
    (tmp_path / coin["source"]).mkdir()
    for cohort in ("home", "away"):
        sheet = pd.read_csv(tmp_path / f"data/raw/{cohort}/labels.csv")
        # Each pair of a well and an ill film has one score.
        scores = pd.DataFrame({"image_id": sheet["path"], "effusion": sheet.index // 2 / 200})
        scores.to_csv(tmp_path / coin["source"] / f"{cohort}.csv", index=False)

    workspace.commit()
    with monkeypatch.context() as trial:
        trial.setenv("DVC_EXP_BASELINE_REV", "HEAD")
        # What one step learns is luck, so any cost must count as harm here.
        trial.setattr("cxrgate.study.repair_cost.USUAL_COST", -1)
        said = workspace.run_stages()
    assert re.search("Warning: The repair .+ harmed hasty.+ repaired only for surround", said)
    figures = json.loads((tmp_path / "outputs/metrics.json").read_text())
    assert "repair_cost" in figures["hasty"]["validation"]
    assert "repair_cost" not in figures["net"]["validation"]
    left_out = figures["net"]["left_out"]
    assert left_out["lowest_auc"] == left_out["auc_at_un_like"]
    assert min(left_out["auc_at_north"], left_out["auc_at_south"]) > 0.7
    runs = {run.info.run_name: run.data for run in runs_of(workspace)}
    assert runs["net"].metrics["left_out_auc_at_north"] == left_out["auc_at_north"]
    assert runs["coin"].tags["refused"] == "no skill on validation films"
    assert not (tmp_path / "ledger").exists()

    study = Study(tmp_path)
    own, rivals = (
        study.paths.predictions / name / "_validation/with_transplants.parquet"
        for name in ("hasty", "net")
    )
    save_table(load_table(rivals), own)
    assert repair_cost(study, "hasty").warning is None
    save_table(load_table(rivals).assign(score=0.5), own)
    assert "The repair has harmed hasty" in repair_cost(study, "hasty").warning

    causes = advice.causes_of_no_skill(study, "hasty", load_validation(study, "hasty"))
    assert "the repair hides the disease, or needs more steps; 1 step is too few" in causes
    wanted = {"repair.balance": ["site"]}
    assert advice.repair_for(study, "hasty", [None, "site", "absent"]) == wanted
    assert advice.repair_for(study, "net", [None]) == {"repair.nuisances": True}
    assert advice.longer_training(study, "hasty") == {"steps": 3}

    workspace.edit_params(lambda params: params["models"].pop("hasty"))
    workspace.run_stages(last="configure")
    said = workspace.run_stages("bundle")
    assert "without north" not in said
    assert "Likely causes: its scores are under the wrong ids" in said
    study = Study(tmp_path)
    assert [check.gate for check in study.verdict("coin").checks] == ["skill"]
    assert scored_cohorts(tmp_path, "coin") == {"_validation"}
    history = study.registry.history()
    assert set(history["model"]) == set(study.metrics()["model"]) == {"net"}
    assert study.verdict("net").look.candidates == 1

    # With no candidate left, the run still ends, and spends nothing.
    workspace.edit_params(lambda params: params["models"].pop("net"))
    workspace.run_stages("evaluate")
    assert Study(tmp_path).metrics().empty
    assert len(study.registry.history()) == len(history)


def test_no_trial_starts_while_applying_it_would_delete_films_or_weights(tmp_path, monkeypatch):
    workspace = new_study(tmp_path)
    workspace.commit()
    ignored = ["data/raw/home/1.png", "models/mine/weights.pt", "sheets/reads.csv"]
    for name in [*ignored, "data/raw/away.dvc", "models/mine/model.py", "sheets/MRN-1.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    workspace.run("git add models")
    monkeypatch.setenv("DVC_EXP_BASELINE_REV", "HEAD")
    with pytest.raises(InputError, match="No file of data/raw/ or models/ or sheets/") as refusal:
        workspace.run_stages(last="configure")
    workspace.run(str(refusal.value).splitlines()[-1])
    assert workspace.run("git status --porcelain") == "?? sheets/\n"
    with pytest.raises(InputError, match=r"(?s)No file of sheets/ is .+ in \.gitignore\.$"):
        workspace.run_stages(last="configure")


@pytest.mark.parametrize(("agreement", "columns"), [(0.85, ["view"]), (0.99, [])])
def test_balance_is_advised_only_where_enough_films_break_the_pattern(agreement, columns):
    verdict = checked(reads=8, agreement=agreement)
    assert (verdict.verdict, list(advice.shortcuts_in(verdict))) == ("fail", columns)


def test_a_fold_has_nothing_of_the_hospital_that_it_leaves_out():
    images = pd.DataFrame({"cohort": ["a"] * 60 + ["b"] * 24 + ["extra"] * 30})
    images["hospital"] = (
        ["St Mary's"] * 30 + ["big"] * 26 + ["tiny"] * 4 + [""] * 24 + ["st_marys"] * 30
    )
    images["image_id"] = images["patient_id"] = images.index.astype(str)
    images.loc[30, "patient_id"] = "0"
    truth = conform(images.assign(finding="mass", label=images.index % 2), TRUTH)
    folds = list(folds_of(Cohort(images, truth, conform([], BOXES)), ["a", "b"], ["mass"]))
    assert [fold.hospital for fold in folds] == ["st mary's", "big", "b"]
    assert set(folds[0].left_out.images["cohort"]) == {"a"}
    assert folds[0].others.images["image_id"].tolist() == list(map(str, range(31, 84)))


@pytest.mark.parametrize("name", ["chexnet", "res-net_2", "3d", 18])
def test_advice_sets_a_key_that_is_absent_on_the_model_that_another_repeats(tmp_path, name):
    params = read_params()
    params["models"] = {name: params["models"]["chexdet"], "again": {"repeats": name, "seed": 2}}
    write_params(tmp_path, params)
    changes = {"repair.nuisances": True, "repair.balance": ["view", "sex"]}
    command = advice.how_to_try(Study(tmp_path), {"again": changes})[-1]
    apply_overrides(tmp_path / "params.yaml", shlex.split(command)[4::2])
    for model in Study(tmp_path).config.trained_models.values():
        assert (model.recipe.repair.nuisances, model.recipe.repair.balance) == (*changes.values(),)
        assert model.recipe.epochs == 5
