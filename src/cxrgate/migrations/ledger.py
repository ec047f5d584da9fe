"""Ledger entries of versions 1 and 2. They are hash-chained, so they change only on reading."""

from pathlib import Path
from typing import Any

from cxrgate.migrations.verdict import DEFAULTS


def migrate_entry(stored: Any) -> Any:
    """Give an entry's JSON in today's form. Damaged JSON is passed on, to be refused."""
    try:
        return _from_version_2(stored) if stored["format_version"] in (1, 2) else stored
    except (AttributeError, KeyError, TypeError):
        return stored


def _from_version_2(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 is the same without a `context`. Neither said what a model was approved for."""
    entry, event = dict(stored), dict(stored["deed"])
    del entry["deed"]
    ref = dict(event.pop("contender"))
    findings, boxes = ref.pop("findings"), list[str]()
    if context := ref.get("context"):
        # Keys at their defaults were left out.
        ref["context"] = context | {"policy": {**DEFAULTS, **context["policy"]}}
        boxes = findings if "localisation_floor" in context["policy"] else []
    ref["approval"] = {"findings": findings, "boxes": boxes}
    return entry | {"event": event | {"ref": ref}}


def kept_predictions(model: Path, cohort: str) -> Path:
    """Locate a cohort's scores within a model's folder of `.cache/kept`, as version 2 had it."""
    return model / "predictions/bundle" / cohort


def kept_reliance(model: Path) -> Path:
    """Locate the transplants, which version 2 ran on one cohort and kept apart from its scores."""
    return model / "audits/bundle/reliance.parquet"
