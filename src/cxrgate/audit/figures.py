"""The layout of the audits' tables. Gates and pages read them without any imaging library."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from cxrgate.data.tables import METRICS, SUBGROUPS, Schema, conform, load_metrics
from cxrgate.metrics.figures import Row
from cxrgate.metrics.subgroups import nameable
from cxrgate.migrations.audit import migrate_figures
from cxrgate.stats.estimates import Estimate

FIGURES_FILE = "audit.csv"
RELIANCE_FILE, EXAMPLES_FILE = "reliance.parquet", "examples.parquet"
TRANSPLANT_SHARE, TRANSPLANT_SHIFT = "transplant_share", "transplant_shift"
SURROUND, OBJECTS, DETAIL, GREY_LEVELS = PARTS = ("surround", "objects", "detail", "grey_levels")
ALL_PARTS = "all"

FIGURES: Schema = {
    **{column: kind for column, kind in SUBGROUPS.items() if column not in ("cohort", "model")},
    "blocks": "bool",
    "shortcut": "str",
}
EXAMPLES: Schema = {
    **dict.fromkeys(["finding", "part", "image_id", "donor_id"], "str"),
    **dict.fromkeys(["score", "score_with_part"], "float64"),
}

# The audit of the training data, which needs no model.
MAPS_FILE = "where.png"
FROM_COLUMN = "auc_from_column"
DATA_FIGURES: Schema = {
    "variable": "str",
    **{column: kind for column, kind in METRICS.items() if column not in ("cohort", "model")},
}
# A cue is pointed out when the lower bound of its AUC is above this. It stops nothing.
NOTABLE_AUC = 0.65


def as_figures(rows: Iterable[Row]) -> pd.DataFrame:
    """Lay rows out as audit.csv, without the groups that are too small to name."""
    table = pd.DataFrame(list(rows), columns=list(FIGURES))
    table = conform(table.assign(blocks=table["blocks"].eq(True)), FIGURES)
    return table[table["group"].isna() | table.index.isin(nameable(table).index)]


def likeliest_part(shares: Mapping[str, Estimate]) -> str:
    """Name the part with the greatest share, if it is shown to have one."""
    shown = {part: share.value for part, share in shares.items() if share.low > 0}
    return max(shown, key=shown.__getitem__, default=ALL_PARTS)


def by_finding(figures: pd.DataFrame, key: str = "metric") -> dict[str, dict[str, Any]]:
    """Index the rows by finding, and then by the column `key`."""
    return {
        str(finding): {row[key]: row for row in rows.to_dict("records")}
        for finding, rows in figures.groupby("finding", sort=False)
    }


def load_figures(path: Path) -> pd.DataFrame:
    """Read an audit.csv of any release."""
    return conform(migrate_figures(load_metrics(path, FIGURES)), FIGURES)
