"""A tiny study, run once through the real dvc.yaml, git, DVC and MLflow."""

import re
import shutil
import subprocess
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import mlflow
import pytest
from ruamel.yaml import YAML

from cxrgate.study.stages import STAGES
from tests.servers import with_our_programs
from tests.support import ROOT, cxrgate, read_params, tiny_model, write_params

PIPELINE_FILES = ("dvc.yaml", "params.yaml", ".dvc/config", ".dvc/.gitignore")
EPOCHS = {"chexnet": 8, "chexdet": 14}


@dataclass
class Workspace:
    folder: Path

    def start(self, command, **environment):
        return subprocess.Popen(
            command,
            shell=True,
            cwd=self.folder,
            env=with_our_programs(environment),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, command, *, check=True, **environment):
        process = self.start(command, **environment)
        output, _ = process.communicate()
        assert (process.returncode == 0) == check, output
        return output

    def repro(self):
        """Run the study, and return the names of the stages that ran."""
        self.log = self.run("dvc repro")
        return set(re.findall(r"Running stage '(.+)'", self.log))

    def run_stages(self, first="configure", last=None, *, stages=STAGES):
        """Call the stages in this process, in dvc.yaml's order, and return what they printed."""
        names = [stage.name for stage in stages]
        command = ["stage"] if stages is STAGES else ["stage", "labeller"]
        params, self.log = read_params(self.folder), ""
        with chdir(self.folder):
            for stage in stages[names.index(first) : names.index(last or names[-1]) + 1]:
                for entry in params[stage.each] if stage.each else [None]:
                    self.log += cxrgate(*command, stage.name, *filter(None, [entry]))
        return self.log

    def upgrade(self):
        with chdir(self.folder):
            return cxrgate("upgrade")

    def commit(self):
        self.run("git add --all && git commit --quiet --message step")

    def edit_params(self, change):
        params = read_params(self.folder)
        change(params)
        write_params(self.folder, params)

    def published_files_with(self, text):
        """Search git's history, MLflow, the ledger, and what the CI workflow uploads."""
        history = self.folder / "outputs/git-history.txt"
        history.write_text(self.run("git log --all --patch --text"))
        workflow = YAML(typ="safe").load(ROOT / ".github/workflows/ci.yml")
        uploaded = workflow["jobs"]["smoke"]["steps"][-1]["with"]["path"].split()
        places = [self.folder / name for name in ("mlflow.db", "mlartifacts", "ledger", *uploaded)]
        files = [path for place in (history, *places) for path in (place, *place.rglob("*"))]
        return [
            path
            for path in files
            if path.is_file() and text in path.read_bytes() + bytes(path.relative_to(self.folder))
        ]

    @property
    def tracking_uri(self):
        return f"sqlite:///{self.folder}/mlflow.db"

    @property
    def mlflow(self):
        return mlflow.MlflowClient(self.tracking_uri, self.tracking_uri)


def shrink(params):
    # Where the findings come together, a few dozen films are enough to learn from.
    params["phantoms"] = {
        "hospital_a": {"patients": 80, "scanner": "computed", "marker_correlation": 0.95},
        "hospital_b": {"patients": 30, "scanner": "digital", "marker_correlation": 0},
    }
    params["split"] |= {"validation": 0.25, "test": 0.25}
    for name in params["models"]:
        search = {"learning_rate": {"low": 0.003, "high": 0.005}}
        tuning = {"trials": 2, "epochs": 0.5, "search": search}
        recipe = {"epochs": EPOCHS[name], "learning_rate": 0.004}
        params["models"][name] = tiny_model(name, **recipe).model_dump() | {"tuning": tuning}
    params["cohorts"]["hospital_a"] |= {"private": True, "show_films": True}
    # Both models must pass, so that there is a champion to load. A large heart is soonest learned.
    params["gates"] = {
        "findings": ["cardiomegaly"],
        "min_positives": 3,
        "auc_floor": 0,
        "noninferiority_margin": 1,
        "localisation_waiver": "a test of the machinery",
        "waivers": {"operating_point": "a test of the machinery"},
    }


def excuse_the_small_cohorts(params):
    """Add the lines that the first release's study needs under today's defaults."""
    params["gates"] |= {"correct_for_looks": False, "waivers": {"audit": "too few films"}}


def new_workspace(folder):
    cxrgate("init", folder)
    for name in PIPELINE_FILES:
        for path in ROOT.glob(f"pipelines/*/{name}"):
            (copied := folder / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copied, follow_symlinks=False)
    workspace = Workspace(folder)
    workspace.edit_params(shrink)
    workspace.run("git config user.name test && git config user.email test@test")
    workspace.commit()
    return workspace


@pytest.fixture
def fresh(tmp_path):
    return new_workspace(tmp_path)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """Read this one, and change a `copy`."""
    workspace = new_workspace(tmp_path_factory.mktemp("study"))
    workspace.repro()
    workspace.status = workspace.run("git status --porcelain")
    workspace.commit()
    return workspace


@pytest.fixture
def copy(finished, tmp_path):
    return Workspace(shutil.copytree(finished.folder, tmp_path / "study"))
