"""One candidate's dossier: a single HTML file, with no script and nothing to fetch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from cxrgate import layout
from cxrgate.audit.figures import FIGURES, FIGURES_FILE, FLAG_AUC
from cxrgate.cohorts.counts import COUNTS_FILE, Flow, IngestCounts, ValidationReport
from cxrgate.config.study import StudyConfig
from cxrgate.evaluation.subgroups import nameable
from cxrgate.findings import parts_of
from cxrgate.gates.bounds import worst
from cxrgate.gates.verdict import Verdict
from cxrgate.io.tables import SUBGROUPS, load_metrics
from cxrgate.models.manifest import MANIFEST_FILE, BundleManifest
from cxrgate.render.audit_table import flagged_findings
from cxrgate.render.dossier import wording
from cxrgate.render.dossier.html import write_page
from cxrgate.training.records import RECORD_FILE, TrainingRecord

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


def write_dossier(
    study: StudyConfig, model: str, verdict: Verdict, looks: Mapping[str, int], path: Path
) -> None:
    """Read only counts, figures and finished pictures, so that no id can reach the page."""
    metrics, subgroups = (
        table[table["model"] == model]
        for table in (load_metrics(layout.METRICS), load_metrics(layout.SUBGROUPS, SUBGROUPS))
    )
    write_page(
        "dossier.html",
        path,
        wording=wording,
        tables=TABLES,
        worst=worst,
        study=study,
        model=model,
        verdict=verdict,
        looks=looks,
        manifest=BundleManifest.load(layout.BUNDLES / model / MANIFEST_FILE),
        training=TrainingRecord.load(layout.TRAINING / model / RECORD_FILE),
        audit=_audit(load_metrics(layout.AUDITS / model / FIGURES_FILE, FIGURES)),
        flow=Flow.load(layout.FLOW),
        counts={
            name: IngestCounts.load(layout.COHORTS / name / COUNTS_FILE) for name in study.cohorts
        },
        validation={
            name: ValidationReport.load(layout.VALIDATION_REPORTS / f"{name}.json")
            for name in study.cohorts
        },
        cohorts=[
            _cohort(study, model, name, metrics, nameable(subgroups))
            # External cohorts first: they are what the verdict rests on.
            for name in [*study.test_cohorts[1:], study.test_cohorts[0]]
        ],
    )


def _audit(figures: pd.DataFrame) -> dict[str, Any]:
    return {
        "figures": _by_finding(figures),
        "flagged": flagged_findings(figures),
        "limit": FLAG_AUC,
    }


def _by_finding(figures: pd.DataFrame) -> dict[str, dict[str, Any]]:
    return {
        str(finding): {row["metric"]: row for row in rows.to_dict("records")}
        for finding, rows in figures.groupby("finding", sort=False)
    }


def _cohort(
    study: StudyConfig, model: str, name: str, metrics: pd.DataFrame, subgroups: pd.DataFrame
) -> dict[str, Any]:
    gated = dict.fromkeys(part for one in study.gates.findings for part in (one, *parts_of(one)))
    pictures = {part: layout.GALLERY / model / name / f"{part}.jpg" for part in gated}
    plots = {title: layout.PLOTS / f"{name}_{plot}.png" for plot, title in PLOTS.items()}
    aucs = subgroups[(subgroups["cohort"] == name) & (subgroups["metric"] == "auc")]
    return {
        "name": name,
        "figures": _by_finding(metrics[metrics["cohort"] == name]),
        "subgroups": aucs[aucs["finding"].isin(study.gates.findings)].to_dict("records"),
        "plots": {title: path for title, path in plots.items() if path.exists()},
        "pictures": {finding: path for finding, path in pictures.items() if path.exists()},
    }
