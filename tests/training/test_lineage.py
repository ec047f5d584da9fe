import pytest

from cxrgate.training.records import Lineage, TuningRecord
from tests.support import FINDINGS, tiny_model

LINEAGE = Lineage(
    hardware="cpu",
    git_commit="a",
    git_dirty=False,
    code_sha256="b",
    development_sha256="c",
    config=tiny_model("chexnet"),
    findings=FINDINGS,
    seed=0,
    tuning=TuningRecord(trials=[]),
)


@pytest.mark.parametrize(
    ("change", "carries_over"),
    [
        ({"config": tiny_model("chexnet", learning_rate=0.5)}, False),
        ({"code_sha256": "x"}, False),
        ({"development_sha256": "x"}, False),
        ({"seed": 1}, False),
        ({"git_commit": "x", "hardware": "another"}, True),
    ],
)
def test_work_carries_over_only_to_the_same_config_code_and_data(change, carries_over):
    assert (LINEAGE.model_copy(update=change).key == LINEAGE.key) == carries_over
