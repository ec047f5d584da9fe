"""Publish a report labeller: its run, its figures and its version. No report's text goes along."""

from pathlib import Path

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from cxrgate.config.labeller import LabellerStudy
from cxrgate.labeller.evaluation import FIGURES
from cxrgate.labeller.manifest import MANIFEST_FILE, Manifest, labeller_hash
from cxrgate.labeller.records import LabellerRecord, settings_of
from cxrgate.registry.connection import Connection
from cxrgate.registry.runs import Heading, ensure_run, log_estimates
from cxrgate.registry.versions import Package, ensure_version
from cxrgate.tables import load_metrics
from cxrgate.training.records import Circumstances

LIBRARIES = ("torch", "transformers", "safetensors")


def heading_of(study: LabellerStudy, circumstances: Circumstances) -> Heading:
    return Heading("labeller", "labeller", settings_of(study), circumstances, study.notice)


def publish_labeller(
    connection: Connection,
    study: LabellerStudy,
    record: LabellerRecord,
    bundle: Path,
    metrics: Path,
) -> int:
    """Give the version's number. Repeats add nothing."""
    client, heading = connection.client, heading_of(study, record.circumstances)
    run = ensure_run(connection, heading, record)
    figures = load_metrics(metrics, FIGURES)
    # The rest are in the attached table.
    figures = figures[figures["metric"].isin(["f1", "windiff"])]
    log_estimates(connection, run, figures, ["level", "label", "metric"])
    client.log_artifact(run.info.run_id, str(metrics))

    if not client.search_registered_models(f"name = '{connection.name}'"):
        client.create_registered_model(connection.name)
    labels = Manifest.load(bundle / MANIFEST_FILE).labels
    signature = ModelSignature(
        Schema([ColSpec("string", "text")]), Schema([ColSpec("double", name) for name in labels])
    )
    loader = "cxrgate.registry.labeller_pyfunc"
    package = Package(heading, bundle, labeller_hash(bundle), loader, signature, LIBRARIES)
    return int(ensure_version(connection, run, package).version)
