import pytest

from tests.monitoring.feeds import MONDAY, WEEK, films_of


@pytest.fixture(scope="module")
def reference():
    return films_of(1000)


@pytest.fixture(scope="module")
def recent():
    return films_of(2400, weeks=12)


@pytest.fixture(scope="module")
def late(recent):
    return recent["time"] >= MONDAY + 6 * WEEK
