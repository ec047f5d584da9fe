"""docs/upgrading.md, done to the first release's study."""

import json
import shutil

import pytest

from cxrgate.io.files import hash_file
from tests.servers import blocks_of
from tests.study.conftest import Workspace
from tests.support import ROOT

KEPT = ("tune", "train", "seal")


@pytest.mark.processes
@pytest.mark.parametrize("graph", ["its own", "today's"])
def test_an_up_to_date_study_takes_an_upgrade_without_retraining(stored, graph):
    study = Workspace(stored / "study")
    if graph == "today's":
        shutil.copy(ROOT / "dvc.yaml", study.folder)
    bundles = list(map(hash_file, sorted(study.folder.glob("outputs/bundles/*/*"))))
    keep_the_models, _ = blocks_of("upgrading.md")[0].split("\ndvc repro\n")

    def stale():
        return {stage.partition("@")[0] for stage in json.loads(study.run("dvc status --json"))}

    study.run(f"set -e; git init --quiet\n{keep_the_models}")
    assert {"ingest", "predict", "gate"} < (stages := stale())
    assert stages.isdisjoint(KEPT)

    # `dvc repro` would run these now. If they gave other development films, it would retrain.
    development = list(map(hash_file, sorted(study.folder.glob("data/splits/development/*"))))
    study.run_stages("ingest", "split")
    assert (
        list(map(hash_file, sorted(study.folder.glob("data/splits/development/*")))) == development
    )
    assert "Champion: chexnet, version 1" in study.run_stages("predict")
    assert list(map(hash_file, sorted(study.folder.glob("outputs/bundles/*/*")))) == bundles
