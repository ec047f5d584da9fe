"""A model's figures in MLflow: a few headline metrics, and one table of them all."""

import json
from collections.abc import Collection

import pandas as pd
from mlflow.utils.mlflow_tags import MLFLOW_LOGGED_ARTIFACTS

from cxrgate.data.tables import INTERNAL
from cxrgate.metrics.names import LESION_SENSITIVITY
from cxrgate.metrics.results import BASELINE

TABLE = "figures.json"
# By this tag, MLflow's pages and `mlflow.load_table` know a table from any other file.
TABLE_TAGS = {MLFLOW_LOGGED_ARTIFACTS: json.dumps([{"path": TABLE, "type": "table"}])}
EXTERNAL_MEANS = {
    "auc": "auc",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "lesion_sensitivity": LESION_SENSITIVITY,
    "fixed_box_lesion_sensitivity": BASELINE + LESION_SENSITIVITY,
}


def internal_headlines(metrics: pd.DataFrame) -> dict[str, float]:
    return _known({"mean_internal_auc": _rows(metrics, [INTERNAL], "auc")["estimate"].mean()})


def external_headlines(metrics: pd.DataFrame, cohorts: Collection[str]) -> dict[str, float]:
    """Sum up one model's figures over the findings and cohorts."""
    means = {
        f"mean_external_{name}": _rows(metrics, cohorts, metric)["estimate"].mean()
        for name, metric in EXTERNAL_MEANS.items()
    }
    weakest = _rows(metrics, cohorts, "auc").nsmallest(1, "estimate")
    return _known(
        means
        | {"lowest_external_auc": weakest["estimate"].min()}
        | {"lowest_external_auc_ci_low": weakest["ci_low"].min()}
    )


def as_table(metrics: pd.DataFrame) -> str:
    """Give the text that `mlflow.log_table` writes. That function appends when it is repeated."""
    return metrics.to_json(orient="split", index=False)


def _rows(metrics: pd.DataFrame, cohorts: Collection[str], metric: str) -> pd.DataFrame:
    return metrics[metrics["cohort"].isin(cohorts) & (metrics["metric"] == metric)]


def _known(figures: dict[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in figures.items() if pd.notna(value)}
