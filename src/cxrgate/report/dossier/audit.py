"""What audit.html shows of a model's audit, and of its training data's."""

import math
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.audit.figures import DATA_FIGURES, FIGURES_FILE, MAPS_FILE, by_finding
from cxrgate.data.tables import load_metrics
from cxrgate.metrics.shortcuts import MOST_SHARE, MOST_SHIFT
from cxrgate.pages import in_words
from cxrgate.report.dossier.parts import Cell, Table
from cxrgate.report.tables import leanings, with_cues

PARTS = {
    "surround": "surround",
    "objects": "bright objects",
    "detail": "sharpness and grain",
    "grey_levels": "grey levels",
    "all": "surround, bright objects, sharpness and grey levels",
}
# Each table's title, and the heading of each metric in it.
TRANSPLANT_TABLES = {
    "What a transplant carries": {
        "transplant_share": "Share of the class gap",
        "transplant_shift": "Shift, in standard deviations of the scores",
    },
    "Each part's share, where a finding is blocked": {
        f"share_from_{part}": words.capitalize() for part, words in PARTS.items() if part != "all"
    },
}
SALIENCY_TABLES = {
    "Where it looks, on films with boxes": {
        "lesion_area": "Lesion's share of the film",
        "heat_on_lesion": "Grad-CAM on the lesion",
        "pointing_game": "Pointing game",
        "fixed_point": "The same, for one fixed point",
    },
}
CONFOUNDER_HEADINGS = {
    "confounder_share": "Share of the class gap that it explains",
    "auc_with_confounder": "AUC where it points the right way",
    "auc_against_confounder": "AUC where it points the wrong way",
    "confounder_auc_loss": "AUC lost there",
}


@dataclass(frozen=True)
class Example:
    """A negative film, before and after it was given a part of a positive one."""

    finding: str
    part: str
    film: NDArray[np.uint8]
    changed: NDArray[np.uint8]
    donor: NDArray[np.uint8]
    score: float
    score_with_part: float


def audit_facts(figures: pd.DataFrame) -> dict[str, Any]:
    named = figures[figures["metric"].isin(CONFOUNDER_HEADINGS)]
    return {
        "figures": by_finding(figures),
        "table": _table,
        "parts": PARTS,
        "transplant_tables": TRANSPLANT_TABLES,
        "saliency_tables": SALIENCY_TABLES,
        "confounder_headings": CONFOUNDER_HEADINGS,
        "metrics": set(figures["metric"]),
        "confounders": {column: by_finding(own) for column, own in named.groupby("variable")},
        "leanings": leanings(figures),
        "most_share": MOST_SHARE,
        "most_shift": MOST_SHIFT,
    }


def data_audit_facts(folder: Path) -> dict[str, Any] | None:
    if not (folder / FIGURES_FILE).exists():
        return None
    figures = with_cues(load_metrics(folder / FIGURES_FILE, DATA_FIGURES))
    return {
        "figures": by_finding(figures, "cue"),
        "cues": [(cue, cue.capitalize()) for cue in figures["cue"].unique()],
        "maps": (folder / MAPS_FILE).exists() and folder / MAPS_FILE,
    }


def picture_of(film: NDArray[np.uint8]) -> str:
    # Here, so that a dossier without films needs no Pillow.
    from PIL import Image

    Image.fromarray(film).save(encoded := BytesIO(), "jpeg", quality=92)
    return f"data:image/jpeg;base64,{b64encode(encoded.getvalue()).decode()}"


def _table(title: str, headings: Mapping[str, str], figures: Mapping[str, Any]) -> Table:
    rows = [
        [Cell(in_words(finding)), *(_cell(own.get(metric)) for metric in headings)]
        for finding, own in figures.items()
        if own.keys() & headings.keys()
    ]
    return Table(f"{title}, with 95% intervals", ["Finding", *headings.values()], rows)


def _cell(row: Mapping[str, Any] | None) -> Cell:
    if row is None:
        return Cell("")
    value = f"{row['estimate']:.3f}" if math.isfinite(row["estimate"]) else ""
    if isinstance(row["reason"], str):
        return Cell(value, row["reason"])
    interval = f"{row['ci_low']:.3f} to {row['ci_high']:.3f}"
    blocks = bool(row.get("blocks"))
    return Cell(value, interval, "This shows a shortcut." * blocks, is_worrying=blocks)
