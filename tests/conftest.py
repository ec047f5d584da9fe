import os
from pathlib import Path

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:
    # Two workers that each start a thread per core would crawl.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share costly fixtures on one worker, and start with the slowest."""
    items.sort(key=lambda item: item.path.parent.name != "study")
    for item in items:
        group = "finished" if "finished" in item.fixturenames else item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(group))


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
def films(hospital):
    """That export, split and packed at 64 px."""
    from cxrgate.cohorts.films import Films
    from cxrgate.cohorts.split import pool, split_of_each
    from cxrgate.config.cohorts import SplitConfig
    from tests.support import ingest_from

    ingested = ingest_from(hospital, boxes={"sheet": "boxes.csv"})
    images = ingested.cohort.images
    images["split"] = split_of_each("h", images, SplitConfig(validation=0.3, test=0.05))
    return Films.packed(pool({"h": ingested.cohort}), ingested.store, 64, sources={"h": hospital})
