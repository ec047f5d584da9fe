"""`cxrgate upgrade`, on the studies that both earlier releases left."""

import json
import shutil
from contextlib import chdir

import pandas as pd
import pytest

import cxrgate
from cxrgate.data.files import hash_file
from cxrgate.data.tables import KEY
from cxrgate.errors import InputError
from cxrgate.models.manifest import bundle_hash, read_manifest
from cxrgate.study.freshness import is_current_development
from tests import support
from tests.study.conftest import Workspace, excuse_the_small_cohorts
from tests.support import ROOT


def files_in(folder):
    return {path: hash_file(path) for path in folder.rglob("*") if path.is_file()}


def assert_nothing_was_lost(before, folder):
    then, now = cxrgate.Study(before), cxrgate.Study(folder)
    for model in then.config.models:
        bundles = (study.paths.bundles / model for study in (then, now))
        assert len(set(map(bundle_hash, bundles))) == 1
        for cohort in then.config.test_cohorts:
            old, new = (
                study.predictions(model, cohort).scores.sort_values(KEY, ignore_index=True)
                for study in (then, now)
            )
            pd.testing.assert_frame_equal(new, old, atol=1e-4)
    was, status = then.registry.status().champion, now.registry.status()
    champion = status.champion
    assert (champion.weights, champion.version) == (was.weights, was.version)
    assert (champion.is_current, status.discrepancies) == (True, [])
    assert "independence" in {check.gate for check in now.verdict(champion.model).checks}
    history = then.registry.history()
    pd.testing.assert_frame_equal(now.registry.history()[: len(history)], history)
    assert list(folder.rglob("none")) == []


def test_the_first_releases_study_keeps_its_models_and_its_champion(stored, upgraded):
    assert_nothing_was_lost(stored / "study", upgraded)
    cited = read_manifest(upgraded / "outputs/bundles/chexnet").development_sha256
    assert is_current_development(cxrgate.Study(upgraded), cited)
    assert not is_current_development(cxrgate.Study(upgraded), "0" * 64)


@pytest.mark.parametrize("name", ["study", "vendor"])
def test_the_second_releases_studies_keep_theirs(stored_2, name):
    workspace = Workspace(shutil.copytree(stored_2 / name, stored_2 / "copy"))
    workspace.upgrade()
    assert "training on" not in workspace.run_stages()
    assert_nothing_was_lost(stored_2 / name, workspace.folder)


@pytest.mark.processes
def test_dvc_names_the_upgrade_and_then_retrains_nothing(stored):
    workspace = Workspace(shutil.copytree(stored / "study", stored / "copy"))
    said = workspace.run("git init --quiet && dvc repro", check=False)
    assert said.count("cxrgate upgrade") == 1
    assert "Traceback" not in said
    assert "stricter" in workspace.upgrade()
    workspace.edit_params(excuse_the_small_cohorts)
    said = workspace.run("dvc repro")
    assert said.count("its bundle is up to date") == 2
    assert_nothing_was_lost(stored / "study", workspace.folder)


@pytest.mark.parametrize("command", [["stage", "seal", "chexnet"], ["repro"]])
def test_an_earlier_graph_gets_one_message_and_so_does_its_lock_under_a_new_one(stored, command):
    for _ in range(2):
        with chdir(stored / "study"), pytest.raises(InputError, match="Run `cxrgate upgrade`"):
            support.cxrgate(*command)
        shutil.copy(ROOT / "dvc.yaml", stored / "study")


def test_it_keeps_copies_and_comments_and_changes_nothing_the_second_time(stored):
    workspace = Workspace(folder := stored / "study")
    params = (folder / "params.yaml").read_text()
    params = params.replace("    size: 64\n", "    size: 64  # Small.\n    proposals: 16\n", 1)
    (folder / "params.yaml").write_text(params)
    graph = (folder / "dvc.yaml").read_text().replace("stages:\n", "stages:\n  mine: {cmd: ls}\n")
    (folder / "dvc.yaml").write_text(graph)
    old = {name: (folder / name).read_text() for name in ("params.yaml", "dvc.yaml", "dvc.lock")}

    said = workspace.upgrade()
    assert "gates.shortcut_auc_ceiling, models.chexnet.proposals" in said
    assert "copy your own stages back from dvc.yaml.before-upgrade: mine" in said
    assert {name: (folder / f"{name}.before-upgrade").read_text() for name in old} == old
    gone = ("    proposals: 16\n", "  shortcut_auc_ceiling: 1\n")
    assert (folder / "params.yaml").read_text() == params.replace(gone[0], "").replace(gone[1], "")
    assert (folder / "dvc.yaml").read_text() == (ROOT / "dvc.yaml").read_text()

    once = files_in(folder)
    assert "up to date" in workspace.upgrade()
    assert files_in(folder) == once


def test_an_upgrade_that_was_cut_off_is_finished_by_the_next(stored):
    workspace = Workspace(folder := stored / "study")
    workspace.upgrade()
    whole = files_in(folder)
    shutil.copy(folder / "dvc.lock.before-upgrade", folder / "dvc.lock")
    assert "Warning" not in workspace.upgrade()
    assert files_in(folder) == whole


def test_a_model_whose_settings_were_edited_before_the_upgrade_is_not_passed_off_as_trained(stored):
    workspace = Workspace(stored / "study")
    workspace.edit_params(lambda params: params["models"]["chexdet"]["recipe"].update(epochs=1))
    assert "chexdet was out of date before the upgrade" in workspace.upgrade()
    said = workspace.run_stages("bundle", "bundle")
    assert ("chexdet: training on" in said, "chexnet: training on" in said) == (True, False)


def test_a_new_rule_for_thresholds_is_applied_to_the_kept_weights(stored):
    workspace, bundle = Workspace(stored / "study"), stored / "study/outputs/bundles/chexnet"
    weights = read_manifest(bundle).weights_sha256
    workspace.edit_params(lambda params: params.update(thresholds={"sensitivity": 0.9}))
    assert "chexnet keeps its weights" in workspace.upgrade()
    assert "training on" not in workspace.run_stages("bundle", "bundle")
    manifest = read_manifest(bundle)
    assert (manifest.weights_sha256, manifest.threshold_rule.sensitivity) == (weights, 0.9)


def test_a_clone_without_its_outputs_is_told_to_fetch_them_and_is_left_alone(stored):
    shutil.rmtree((folder := stored / "study") / "outputs")
    before = files_in(folder)
    with pytest.raises(InputError, match="Fetch it with `dvc pull`"):
        Workspace(folder).upgrade()
    assert files_in(folder) == before


@pytest.mark.processes
def test_a_labeller_is_not_trained_again(stored):
    workspace = Workspace(stored / "labeller")
    weights = files_in(workspace.folder / "outputs/labeller")
    workspace.run("git init --quiet")
    assert "keeps its weights" in workspace.upgrade()
    stale = workspace.run("dvc repro --quiet configure && dvc status --json")
    assert set(json.loads(stale)) == {"configure", "evaluate", "publish"}
    assert files_in(workspace.folder / "outputs/labeller") == weights
    assert "up to date" in workspace.upgrade()
