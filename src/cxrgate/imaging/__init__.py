"""Decode, compare and screen films."""

from typing import TYPE_CHECKING, Any

from cxrgate.errors import explaining_missing_libraries

if TYPE_CHECKING:
    from cxrgate.imaging.radiograph import read_radiograph

__all__ = ["read_radiograph"]


def __getattr__(name: str) -> Any:
    """Load the decoder when it is first used, so that this package's other modules need none."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with explaining_missing_libraries():
        from cxrgate.imaging.radiograph import read_radiograph
    return read_radiograph
