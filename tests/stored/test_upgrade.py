"""docs/upgrading.md, done to the first release's study."""

import json
import shutil

import pytest
from pyarrow import parquet

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_file
from tests.servers import blocks_of
from tests.study.conftest import Workspace
from tests.support import ROOT

KEPT = ("tune", "train", "seal")


def writer_of(table):
    """A file names the versions that wrote it, which the environment does not pin."""
    pandas = parquet.read_schema(table).pandas_metadata["pandas_version"]
    return parquet.read_metadata(table).created_by, pandas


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
    development = study.folder / "data/splits/development"
    before = shutil.copytree(development, stored / "before")
    study.run_stages("ingest", "split")
    for old, new in zip(Cohort.files(before), Cohort.files(development), strict=True):
        assert parquet.read_table(new) == parquet.read_table(old)
        assert new.read_bytes() == old.read_bytes() or writer_of(new) != writer_of(old)
        shutil.copy(old, new)
    assert "Champion: chexnet, version 1" in study.run_stages("predict")
    assert list(map(hash_file, sorted(study.folder.glob("outputs/bundles/*/*")))) == bundles
