"""One candidate's dossier: a single HTML file, with no script and nothing to fetch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cxrgate.audit.figures import FLAG_AUC
from cxrgate.cohorts.counts import Flow, IngestCounts, ValidationReport
from cxrgate.config.reporting import ModelCard
from cxrgate.evaluation.subgroups import nameable
from cxrgate.findings import parts_of
from cxrgate.gates.checks import Check, worst
from cxrgate.gates.verdict import Verdict
from cxrgate.io.pages import write_page
from cxrgate.models.manifest import BundleManifest
from cxrgate.render.audit_table import flagged_findings
from cxrgate.render.dossier import wording
from cxrgate.render.metric_tables import title_of
from cxrgate.training.records import TrainingRecord

TABLES = {
    "Discrimination, and calls at the frozen threshold": (
        "auc",
        "sensitivity",
        "specificity",
        "ppv",
    ),
    "Localisation and calibration": (
        *("sensitivity_at_1fp", "wafroc"),
        *("calibration_slope", "calibration_intercept"),
    ),
}
PLOTS = {"roc": "ROC", "froc": "FROC", "calibration": "Calibration", "forest": "Forest"}
GAUGE_HALF_WIDTH = 54
# So that checks of one kind share a scale, unless a figure would fall off it.
GAUGE_REACH = 0.25


@dataclass(frozen=True, kw_only=True)
class Dossier:
    """Only counts, figures and finished pictures, so that no id can reach the page."""

    study: str
    model: str
    notice: str | None
    model_card: ModelCard
    verdict: Verdict
    looks: Mapping[str, int]
    manifest: BundleManifest
    training: TrainingRecord
    roles: Mapping[str, str]
    counts: Mapping[str, IngestCounts]
    validation: Mapping[str, ValidationReport]
    flow: Flow
    test_cohorts: Sequence[str]
    metrics: pd.DataFrame
    subgroups: pd.DataFrame
    audit_figures: pd.DataFrame
    gallery: Path
    """The folder of this model's pictures, with a folder in it for each cohort."""
    plots: Path


def write_dossier(dossier: Dossier, path: Path) -> None:
    figures = dossier.audit_figures
    facts = vars(dossier) | {
        "wording": wording,
        "tables": TABLES,
        "worst": worst,
        "audit": {
            "figures": _by_finding(figures),
            "flagged": flagged_findings(figures),
            "limit": FLAG_AUC,
        },
        "cohorts": [_cohort(dossier, name) for name in dossier.test_cohorts],
    }
    filters: dict[str, Any] = {"gauge": gauge_of, "metric": title_of}
    write_page("cxrgate.render.dossier", "dossier.html", path, facts, filters)


@dataclass(frozen=True)
class Gauge:
    """A check's offsets from its limit, in pixels. The passing side is always to the right."""

    estimate: float
    bound: float


def gauge_of(check: Check) -> Gauge | None:
    if check.estimate is None or check.bound is None or check.limit is None:
        return None
    distances = check.estimate - check.limit, check.bound - check.limit
    scale = GAUGE_HALF_WIDTH / max(GAUGE_REACH, *map(abs, distances))
    direction = 1 if check.side == "floor" else -1
    return Gauge(*(round(direction * scale * distance, 1) for distance in distances))


def _by_finding(figures: pd.DataFrame) -> dict[str, dict[str, Any]]:
    return {
        str(finding): {row["metric"]: row for row in rows.to_dict("records")}
        for finding, rows in figures.groupby("finding", sort=False)
    }


def _cohort(dossier: Dossier, name: str) -> dict[str, Any]:
    findings = dossier.verdict.policy.findings
    gated = dict.fromkeys(part for one in findings for part in (one, *parts_of(one)))
    pictures = {part: dossier.gallery / name / f"{part}.jpg" for part in gated}
    plots = {title: dossier.plots / f"{name}_{plot}.png" for plot, title in PLOTS.items()}
    metrics, subgroups = dossier.metrics, nameable(dossier.subgroups)
    aucs = subgroups[(subgroups["cohort"] == name) & (subgroups["metric"] == "auc")]
    return {
        "name": name,
        "figures": _by_finding(metrics[metrics["cohort"] == name]),
        "subgroups": aucs[aucs["finding"].isin(findings)].to_dict("records"),
        "plots": {title: path for title, path in plots.items() if path.exists()},
        "pictures": {finding: path for finding, path in pictures.items() if path.exists()},
    }
