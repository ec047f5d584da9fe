"""Hashes of our own source, by what it can change. DVC stages depend on these.

Depending on the files themselves would put the install's path in dvc.lock, and would count
`__pycache__` as a change.
"""

from pathlib import Path

from cxrgate.files import hash_files

PACKAGE = Path(__file__).parent

_TABLES = ("findings.py", "tables.py")
_PIXELS = ("imaging", "cohorts/store.py", "cohorts/films.py")
_SELECTION = (
    "evaluation/cases.py",
    "evaluation/selection.py",
    *(f"stats/{name}.py" for name in ("estimates", "froc", "jafroc", "marks", "roc", "thresholds")),
)

SOURCES = {
    "phantoms": ("cohorts/phantoms", "imaging/geometry.py", "tables.py", "cli/stages/phantoms.py"),
    "cohorts": (
        *_TABLES,
        *_PIXELS,
        "sheets",
        "config/cohorts.py",
        "cohorts",
        "cli/stages/cohorts.py",
    ),
    "models": (
        *_TABLES,
        *_PIXELS,
        *_SELECTION,
        "config/models.py",
        "models",
        "inference",
        "training",
        "cli/stages/models.py",
    ),
    "evaluation": (
        *_TABLES,
        "imaging/geometry.py",
        "stats",
        "evaluation",
        "sheets",
        "dossier",
        "cli/stages/evaluate.py",
    ),
    "gallery": (*_TABLES, "imaging", "dossier/gallery.py", "cli/stages/gallery.py"),
    "gates": ("stats", "config/policy.py", "gates", "cli/stages/gate.py"),
}


def source_files(group: str) -> list[Path]:
    entries = [PACKAGE / entry for entry in SOURCES[group]]
    return sorted(
        {file for entry in entries for file in (entry.rglob("*.py") if entry.is_dir() else [entry])}
    )


def fingerprint(group: str) -> str:
    return hash_files(source_files(group))
