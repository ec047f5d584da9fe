"""Publish a report labeller: its run, its figures and its version. No report's text goes along."""

from pathlib import Path

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from cxrgate.data.tables import load_metrics
from cxrgate.labeller.config import LabellerConfig
from cxrgate.labeller.metrics import FIGURES, overall
from cxrgate.labeller.records import (
    MANIFEST_FILE,
    LabellerManifest,
    LabellerRecord,
    labeller_hash,
    settings_of,
)
from cxrgate.registry.connection import Connection
from cxrgate.registry.logged_models import ensure_logged_model
from cxrgate.registry.runs import RunInfo, ensure_run, log_figures
from cxrgate.registry.versions import Package, ensure_version
from cxrgate.training.records import Environment

LIBRARIES = ("torch", "transformers", "safetensors")
SUFFIXES = {"estimate": "", "ci_low": "_ci_low", "ci_high": "_ci_high"}


def run_info_of(
    settings: dict[str, object], environment: Environment, notice: str | None
) -> RunInfo:
    return RunInfo("labeller", "labeller", settings, environment, notice)


def publish_labeller(
    connection: Connection,
    config: LabellerConfig,
    record: LabellerRecord,
    bundle: Path,
    metrics: Path,
) -> int:
    """Give the version's number. Repeats add nothing."""
    client, info = (
        connection.client,
        run_info_of(settings_of(config), record.circumstances, config.notice),
    )
    run = ensure_run(connection, info, record)
    connection.artifacts_of(run).log_artifact(str(metrics))

    if not client.search_registered_models(f"name = '{connection.name}'"):
        client.create_registered_model(connection.name)
    labels = LabellerManifest.load(bundle / MANIFEST_FILE).labels
    signature = ModelSignature(
        Schema([ColSpec("string", "text")]), Schema([ColSpec("double", name) for name in labels])
    )
    loader = "cxrgate.registry.labeller_pyfunc"
    package = Package(info, bundle, labeller_hash(bundle), loader, signature, LIBRARIES)
    version = ensure_version(connection, run, package)
    model = ensure_logged_model(connection, run, version, info.commit)
    log_figures(connection, model, _headlines(load_metrics(metrics, FIGURES)))
    return int(version.version)


def _headlines(figures: pd.DataFrame) -> dict[str, float]:
    """Name the figures that sum it up. Each label's are in the attached table."""
    return {
        f"{row['level']}/{row['label']}/{row['metric']}{suffix}": row[column]
        for column, suffix in SUFFIXES.items()
        for row in overall(figures).dropna(subset=column).to_dict("records")
    }
