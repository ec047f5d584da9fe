"""Open the `labeller.json` of a labeller that an earlier release trained."""

from typing import Any


def upgrade_manifest(manifest: Any) -> Any:
    """Bring a manifest of version 1 or 2 to version 3. Anything else is left for validation."""
    if not isinstance(manifest, dict) or manifest.get("format_version") not in (1, 2):
        return manifest
    # Version 1 had no lexicon. Neither recorded its reports' language, so none may be assumed.
    return {"lexicon": None} | manifest | {"format_version": 3, "english": False}
