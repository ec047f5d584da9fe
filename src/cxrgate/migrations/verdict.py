"""Verdicts of versions 1 and 2, which held words alone, and hashed no default of a policy."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

DEFAULTS: Mapping[str, Any] = {
    "min_positives": 50,
    "accept_model_labels": False,
    "correct_for_looks": False,
    "cohorts": {},
    "subgroups": {},
    "confounders": [],
    "approvers": [],
}
"""Those of both versions. Every other key's was null."""
WAIVED = "waived: "


def migrate_verdict(stored: dict[str, Any]) -> dict[str, Any]:
    """Give a verdict's JSON in today's form. Damaged JSON is passed on, to be refused."""
    if stored.get("format_version") not in (1, 2) or "skipped" in stored:
        return stored
    try:
        return _from_words(stored)
    except (AttributeError, KeyError, TypeError):
        return stored


def _from_words(stored: dict[str, Any]) -> dict[str, Any]:
    policy, look = stored["policy"], stored.get("look", {"number": 1, "candidates": 1})
    alpha = 0.025
    if policy.get("correct_for_looks"):
        later = look["number"] > 1 and 0.01 / ((look["number"] - 1) * look["number"])
        alpha = (later or alpha) / look["candidates"]
    return stored | {
        "checks": [
            check | {"why": _message(check["reason"]), "quantity": _message(check.get("figure"))}
            for check in stored["checks"]
        ],
        "skipped": {gate: _message(why) for gate, why in stored["not_applied"].items()},
        "notes": list(map(_message, stored.get("caveats", []))),
        "basis": basis_without_defaults(stored["subject"], policy),
        "alpha": alpha,
    }


def _message(text: str | None) -> dict[str, Any] | None:
    if text and text.startswith(WAIVED):
        return {"code": "waived", "values": {"reason": text.removeprefix(WAIVED)}, "text": text}
    return None if text is None else {"code": "stored", "text": text}


def without_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value != DEFAULTS.get(key)}


def basis_without_defaults(subject: Mapping[str, str], settings: Mapping[str, Any]) -> str:
    """Give the basis under which the ledger cites a verdict of that time."""
    text = json.dumps([dict(subject), without_defaults(settings)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
