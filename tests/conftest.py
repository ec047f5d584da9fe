import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """Real radiographs and published statistics, which may not be redistributed."""
    folder = os.environ.get("CXRGATE_TEST_DATA")
    if not folder:
        pytest.skip("CXRGATE_TEST_DATA is not set")
    return Path(folder).absolute()


@pytest.fixture(scope="session", autouse=True)
def _never_touch_a_real_registry():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.delenv("MLFLOW_REGISTRY_URI", raising=False)
        yield


@pytest.fixture(scope="session")
def hospital(tmp_path_factory):
    """A small synthetic export. Copy it before changing it."""
    from cxrgate.cohorts.phantoms.hospital import write_hospital
    from cxrgate.config.cohorts import PhantomConfig

    folder = tmp_path_factory.mktemp("hospital")
    config = PhantomConfig(patients=60, scanner="digital", marker_correlation=0)
    write_hospital(folder, "h", config, seed=0)
    return folder


@pytest.fixture(scope="session")
def films(hospital, tmp_path_factory):
    """That export, split and packed at 64 px."""
    from cxrgate.cohorts.films import Films
    from cxrgate.cohorts.split import assign_splits, pool
    from cxrgate.cohorts.store import PixelStore
    from cxrgate.config.cohorts import SplitConfig
    from tests.support import ingest_table

    cohort = ingest_table(hospital, boxes={"sheet": "boxes.csv"}).cohort
    cohort = pool({"h": assign_splits("h", cohort, SplitConfig(validation=0.3, test=0.05))})
    store = PixelStore(tmp_path_factory.mktemp("store"))
    return Films.packed(cohort, store, 64, sources={"h": hospital})
