import pytest

from cxrgate.labeller.config import LabellerConfig
from tests.support import ROOT, read_params


@pytest.fixture
def study_with():
    """Give the smoke labeller's settings, with some changed."""

    def changed(**changes):
        params = read_params(ROOT / "pipelines/reports") | changes
        return LabellerConfig.parse(params, origin="params.yaml")

    return changed
