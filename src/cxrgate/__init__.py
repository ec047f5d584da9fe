"""Train chest X-ray models reproducibly, and promote only those that hold at another hospital.

The names here are loaded when first used, so that importing cxrgate is instant.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cxrgate.cohorts.api import ingest

__version__ = "0.2.0"

__all__ = ["ingest"]

_MODULES = {"ingest": "cohorts.api"}

# Set on import, because these libraries read their switches when they are first loaded.
os.environ.update(
    DO_NOT_TRACK="true",
    DVC_NO_ANALYTICS="1",
    GX_ANALYTICS_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
)


def __getattr__(name: str) -> Any:
    if name in ("imaging", "stats"):
        return import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "imaging", "stats", "__version__"]
