"""Settings that must take effect, and those that must be seen not to."""

import shutil

import pytest
from dvc.utils.hydra import apply_overrides

import cxrgate
from tests import support
from tests.servers import blocks_of
from tests.study.conftest import Workspace
from tests.support import ROOT, read_params


def leaves(settings, prefix=""):
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        # An override cannot spell a key such as "COVID-19, ARDS".
        elif key.isidentifier():
            yield prefix + key, value


@pytest.mark.parametrize(
    "params",
    [ROOT / "params.yaml", *sorted(ROOT.glob("pipelines/*/params.yaml"))],
    ids=lambda path: path.parent.name,
)
def test_every_shipped_setting_obeys_an_experiment_and_changes_no_other(params, tmp_path):
    """Each gets a value of its own, so that two which share an anchor cannot both be right."""
    shutil.copy(params, tmp_path)
    wanted = {key: number for number, (key, _) in enumerate(leaves(read_params(tmp_path)))}
    apply_overrides(tmp_path / "params.yaml", [f"{key}={one}" for key, one in wanted.items()])
    assert dict(leaves(read_params(tmp_path))) == wanted


def test_an_alias_in_params_gets_a_warning(fresh):
    assert "Warning" not in fresh.run_stages(last="configure")
    fresh.edit_params(lambda params: params["models"].update(twin=params["models"]["chexnet"]))
    assert "repeats a block with a YAML alias" in fresh.run_stages(last="configure")


def test_a_model_outlives_its_backbones_folder_and_mlflow_gets_only_what_it_uses(
    upgraded, tmp_path
):
    workspace = Workspace(upgraded)
    before = cxrgate.Study(workspace.folder).predictions("chexnet", "away").scores
    workspace.edit_params(lambda params: params["models"].pop("chexdet"))
    for folder in (".cache/trainings", "outputs/bundles"):
        shutil.rmtree(upgraded / folder)
    workspace.run_stages("bundle", "bundle")
    shutil.rmtree(workspace.folder / "backbone")

    study = cxrgate.Study(workspace.folder)
    model = cxrgate.load_model(shutil.move(study.folder / "outputs/bundles/chexnet", tmp_path))
    scores = cxrgate.predict(model, study.cohort("away")).scores
    assert scores["score"].corr(before["score"]) > 0.9
    experiment = workspace.mlflow.get_experiment_by_name(study.name).experiment_id
    logged = workspace.mlflow.search_runs([experiment], "tags.model = 'chexnet'")[0].data.params
    assert logged["backbone"] == "local-dir:backbone"
    assert not logged.keys() & {"engine", "proposals", "box_fraction", "recipe.fit_anchors"}


@pytest.mark.processes
def test_the_manuals_first_commit_gives_a_clone_that_dvc_can_use(tmp_path, hospital):
    support.cxrgate("init", tmp_path / "study")
    study = Workspace(tmp_path / "study")
    shutil.copytree(hospital, study.folder / "data/raw/site_b")
    commands = blocks_of("data.md")[0].replace("dvc repro", "dvc repro configure")
    study.run(f"set -e; git config user.name test; git config user.email test@test\n{commands}")
    assert study.run("git status --porcelain") == ""
    assert "bundle@chexnet" in study.run("git clone . ../clone && cd ../clone && dvc stage list")
    assert (tmp_path / "clone/data/README.md").is_file()
    assert "h-000" not in study.run("git log --patch")
