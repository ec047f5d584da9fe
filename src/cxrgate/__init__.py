"""Train chest X-ray models reproducibly, and promote only those that hold at another hospital.

The names here are loaded when first used, so that importing cxrgate is instant.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cxrgate.errors import InputError, explaining_missing_libraries

if TYPE_CHECKING:
    from cxrgate.api.check import check
    from cxrgate.api.evaluate import evaluate
    from cxrgate.audit.api import audit_model
    from cxrgate.datasets.api import ingest
    from cxrgate.deployment.predict import predict
    from cxrgate.labeller.api import label_reports
    from cxrgate.models.model import Model, ModelOutput, from_function
    from cxrgate.monitoring.api import monitor
    from cxrgate.registry.api import load_model
    from cxrgate.sampling.sample import draw_sample
    from cxrgate.sampling.versions import compare_versions
    from cxrgate.study.api import Study

__version__ = "0.3.0"

__all__ = [
    "InputError",
    "Model",
    "ModelOutput",
    "Study",
    "audit_model",
    "check",
    "compare_versions",
    "draw_sample",
    "evaluate",
    "from_function",
    "ingest",
    "label_reports",
    "load_model",
    "monitor",
    "predict",
]

_MODULES = {
    "Model": "models.model",
    "ModelOutput": "models.model",
    "Study": "study.api",
    "audit_model": "audit.api",
    "check": "api.check",
    "compare_versions": "sampling.versions",
    "draw_sample": "sampling.sample",
    "evaluate": "api.evaluate",
    "from_function": "models.model",
    "ingest": "datasets.api",
    "label_reports": "labeller.api",
    "load_model": "registry.api",
    "monitor": "monitoring.api",
    "predict": "deployment.predict",
}

# Set on import, because these libraries read their switches when they are first loaded.
os.environ.update(
    DO_NOT_TRACK="true",
    DVC_NO_ANALYTICS="1",
    GX_ANALYTICS_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    ORT_DISABLE_TELEMETRY="1",
)


def __getattr__(name: str) -> Any:
    if name in ("imaging", "stats"):
        return import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with explaining_missing_libraries():
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "imaging", "stats", "__version__"]
