"""The shortcut audit as a table for people, with a row per finding."""

import pandas as pd

from cxrgate.render.metric_tables import with_interval
from cxrgate.render.text_tables import TextTable

HEADINGS = {
    "auc": "AUC, whole film",
    "auc_lesion_erased": "AUC, lesions erased",
    "auc_periphery": "AUC, periphery only",
    "auc_metadata": "AUC, metadata only",
    "heat_on_lesion": "Grad-CAM on the lesion",
    "pointing_game": "Pointing game",
}


def audit_table(figures: pd.DataFrame) -> TextTable:
    metrics = [metric for metric in HEADINGS if metric in set(figures["metric"])]
    rows = []
    for finding, own in figures.groupby("finding", sort=False):
        cells = {
            row["metric"]: with_interval(row) + (" flagged" if row["flagged"] else "")
            for row in own.to_dict("records")
        }
        rows.append([str(finding), *(cells.get(metric, "") for metric in metrics)])
    return TextTable(["Finding", *(HEADINGS[metric] for metric in metrics)], rows)


def flagged_findings(figures: pd.DataFrame) -> list[str]:
    return list(figures.loc[figures["flagged"], "finding"].unique())
