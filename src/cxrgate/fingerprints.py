"""Hashes of our own source, by what it can change. DVC stages depend on these.

Depending on the files themselves would put the install's path in dvc.lock, and would count
`__pycache__` as a change.
"""

from pathlib import Path

from cxrgate.io.files import hash_files

PACKAGE = Path(__file__).parent

_TABLES = ("findings.py", "io/tables.py")
_PIXELS = (
    *(f"imaging/{name}.py" for name in ("geometry", "radiograph", "tags")),
    *(f"cohorts/{name}.py" for name in ("dataset", "store")),
)
_SELECTION = (
    "evaluation/cases.py",
    "evaluation/selection.py",
    *(f"stats/{name}.py" for name in ("estimates", "froc", "jafroc", "marks", "roc", "thresholds")),
)

SOURCES = {
    "phantoms": (
        "cohorts/phantoms",
        "imaging/geometry.py",
        "io/tables.py",
        "cli/stages/phantoms.py",
    ),
    "cohorts": (
        *_TABLES,
        "imaging",
        "io/sheets",
        "config/cohorts.py",
        "cohorts",
        "cli/stages/cohorts.py",
    ),
    "models": (
        *_TABLES,
        *_PIXELS,
        *_SELECTION,
        "cohorts/split.py",
        "config/models.py",
        *("runtime/hardware.py", "runtime/ranks.py"),
        "models",
        "inference/predict.py",
        "training",
        "cli/stages/context.py",
        "cli/stages/models.py",
    ),
    "labeller": (
        *_TABLES,
        "io/sheets",
        *(f"config/{name}.py" for name in ("label_sets", "labeller")),
        *(f"models/{name}.py" for name in ("bundle", "losses")),
        *(
            f"training/{name}.py"
            for name in ("averaging", "loop", "module", "optimisers", "sampling")
        ),
        "labeller",
        "cli/label.py",
        "cli/stages/labeller.py",
    ),
    "audit": (*_TABLES, "stats", "evaluation", "audit", "cli/stages/audit.py"),
    "evaluation": (
        *_TABLES,
        "imaging/geometry.py",
        "stats",
        "evaluation",
        "io/sheets",
        *(f"render/{name}.py" for name in ("metric_tables", "results", "text_tables")),
        "render/figures/plots.py",
        "cli/stages/evaluate.py",
    ),
    "gallery": (
        *_TABLES,
        "imaging",
        *(f"render/figures/{name}.py" for name in ("gallery", "viewer", "pseudonyms")),
        "cli/stages/gallery.py",
    ),
    "paper": (*_TABLES, "stats", "evaluation", "render", "paper", "cli/stages/paper.py"),
    "gates": (
        *_TABLES,
        "imaging/geometry.py",
        "stats",
        "evaluation",
        "audit/figures.py",
        "config/policy.py",
        "gates",
        "cli/stages/evidence.py",
        "cli/stages/gate.py",
    ),
}


def source_files(group: str) -> list[Path]:
    entries = [PACKAGE / entry for entry in SOURCES[group]]
    return sorted(
        {file for entry in entries for file in (entry.rglob("*.py") if entry.is_dir() else [entry])}
    )


def fingerprint(group: str) -> str:
    return hash_files(source_files(group))
