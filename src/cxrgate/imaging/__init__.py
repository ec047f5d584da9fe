"""Decode films, read their tags, and find copies and unfamiliar films among them."""

from typing import TYPE_CHECKING, Any

from cxrgate.errors import explaining_missing_libraries

if TYPE_CHECKING:
    from cxrgate.imaging.radiograph import read_radiograph

__all__ = ["read_radiograph"]

# Raise it whenever some file comes to decode differently: cohorts' signatures are stamped with it.
DECODER_VERSION = 3


def __getattr__(name: str) -> Any:
    """Load pydicom and Pillow only for those who decode."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with explaining_missing_libraries():
        from cxrgate.imaging import radiograph
    return getattr(radiograph, name)
