import pytest

from tests.support import films_of, write_phantoms

SPLITS = {"validation": 0.1, "test": 0.4}


@pytest.fixture(scope="session")
def marked_export(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("marked"), patients=260, marker_correlation=0.95)


@pytest.fixture(scope="session")
def marked(marked_export):
    """Phantoms whose corner marker goes with disease."""
    return films_of(marked_export, **SPLITS)


@pytest.fixture(scope="session")
def fair(tmp_path_factory):
    """The same, with the marker on half of the films whatever they show."""
    return films_of(write_phantoms(tmp_path_factory.mktemp("fair"), patients=260), **SPLITS)
