"""The audits as tables for people, with a row per finding."""

from pathlib import Path

import pandas as pd

from cxrgate.audit.data import COLUMN, NOTABLE_AUC
from cxrgate.audit.transplants import PARTS
from cxrgate.gates.policy import Policy
from cxrgate.render.metric_tables import with_interval
from cxrgate.render.text_tables import Printout, TextTable

HEADINGS = {
    "auc": "AUC",
    "transplant_share": "Share in a transplant",
    "auc_lesion_erased": "AUC, lesions erased",
    "auc_periphery": "AUC, periphery only",
    "pointing_game": "Pointing game",
    "fixed_point": "One fixed point",
}
CUES = {f"auc_from_{part}": part.replace("_", " ") for part in PARTS}


def audit_printout(figures: pd.DataFrame) -> Printout:
    metrics = [metric for metric in HEADINGS if metric in set(figures["metric"])]
    rows = []
    for finding, own in figures.groupby("finding", sort=False):
        cells = {row["metric"]: with_interval(row) for row in own.to_dict("records")}
        rows.append([str(finding), *(cells.get(metric, "") for metric in metrics)])
    table = TextTable(["Finding", *(HEADINGS[metric] for metric in metrics)], rows)
    return [
        table,
        *(f"For {', '.join(own)}, it leans on {what}." for what, own in leanings(figures).items()),
    ]


def leanings(figures: pd.DataFrame) -> dict[str, list[str]]:
    """List the findings by each shortcut that blocks them."""
    blocked = figures[figures["blocks"]].groupby("shortcut", sort=False)["finding"]
    return {str(shortcut): list(findings.unique()) for shortcut, findings in blocked}


def outside_the_gate(figures: pd.DataFrame, policy: Policy) -> pd.DataFrame:
    """Keep the rows that no check judges: those of other findings, or all under a waiver."""
    if policy.shortcuts_waiver:
        return figures
    return figures[~figures["finding"].isin(policy.findings)]


def with_cues(figures: pd.DataFrame) -> pd.DataFrame:
    """Name what each row of a data audit was predicted from."""
    columns = "column " + figures["variable"]
    return figures.assign(
        cue=columns.where(figures["metric"] == COLUMN, figures["metric"].map(CUES))
    )


def data_audit_printout(figures: pd.DataFrame, maps: Path) -> Printout:
    figures = with_cues(figures)
    rows = [
        [str(cue), *map(with_interval, own.to_dict("records"))]
        for cue, own in figures.groupby("cue", sort=False)
    ]
    notable = figures[figures["ci_low"] > NOTABLE_AUC].groupby("cue", sort=False)["finding"]
    notes = [f"A model could tell {', '.join(own)} by the {cue} alone." for cue, own in notable]
    last = f"Within the chest, part of that is the disease. {maps} shows where the films differ."
    table = TextTable(["AUC from", *figures["finding"].unique()], rows)
    return [table, *notes, *([last] if notes else [])]
