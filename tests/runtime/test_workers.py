import pytest

from cxrgate.runtime.workers import AHEAD_PER_PROCESS, map_ahead


@pytest.mark.parametrize("processes", [0, 2])
def test_results_come_in_order_and_few_items_are_taken_ahead(processes):
    items = iter(range(0, -30, -1))
    results = map_ahead(abs, items, processes=processes)
    assert next(results) == 0
    ahead = AHEAD_PER_PROCESS * processes
    assert next(items) == -(ahead + 1)
    assert list(results) == [number for number in range(1, 30) if number != ahead + 1]


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(ValueError, match="invalid literal"):
        list(map_ahead(int, ["1", "x"], processes=1))
