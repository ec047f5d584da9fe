import pytest

from cxrgate import stats
from cxrgate.errors import InputError
from tests.support import cxrgate


def test_plan_gives_the_counts_for_a_floor_and_a_margin():
    printed = cxrgate("plan", "--auc=0.85", "--floor=0.75", "--margin=0.05", "--power=0.9")
    assert f"0.75 needs about {stats.positives_for_floor(0.85, 0.75, power=0.9)} pos" in printed
    assert f"0.05 needs about {stats.positives_for_margin(0.85, 0.05, power=0.9)} pos" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Give --floor"),
        ("--floor=0.9", "between the floor and 1"),
        ("--margin=0", "margin above 0"),
        ("--floor=0.7 --power=80", "power must be"),
        ("--floor=0.7 --negatives-per-positive=0", "needs negatives"),
    ],
)
def test_an_impossible_plan_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        cxrgate("plan", "--auc=0.8", *options.split())
