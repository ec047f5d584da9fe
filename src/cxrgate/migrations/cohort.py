"""Cohorts of version 1, whose facts were sentences and whose id was a hash of Parquet's bytes."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

NO_PATIENT_IDS = "The source names no patients, so each film counts as its own."
MINED = "Its publisher mined labels from reports with a program."
SELECTED = "Only the films that a separate sheet lists were kept."
PARTNERS = "The partner reports that it ran these checks"
UNSTAMPED_DECODER = 1
"""The decoder of a folder that has signatures and no signatures.json."""


def facts_of_version_1(folder: Path) -> dict[str, Any]:
    """Read a folder's facts from its counts.json. The folder of a split had none."""
    counts = folder / "counts.json"
    return facts_in_notes(json.loads(counts.read_bytes())["policies"]) if counts.is_file() else {}


def facts_in_notes(notes: Collection[str]) -> dict[str, Any]:
    return {
        "names_patients": NO_PATIENT_IDS not in notes,
        "is_mined": MINED in notes,
        "is_selected": SELECTED in notes,
        "is_partners": any(note.startswith(PARTNERS) for note in notes),
    }


def partner_file_of_version_1(file: dict[str, Any]) -> dict[str, Any]:
    """Add the facts, which such a file gave only as sentences."""
    return file | {"format_version": 2, "facts": facts_in_notes(file.get("notes", ()))}


def parquet_hash(folder: Path) -> str:
    """Give the id under which bundles, predictions and verdicts of that time cite a cohort."""
    tables = (folder / f"{table}.parquet" for table in ("images", "truth", "boxes"))
    digests = (hashlib.sha256(path.read_bytes()).hexdigest() for path in tables)
    return hashlib.sha256("".join(digests).encode()).hexdigest()
