"""Publish an image model: its run, its evidence and its registered version."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import Run, RunTag
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from cxrgate.gates.checks import Outcome
from cxrgate.io.files import hash_files, hash_text
from cxrgate.registry.candidates import Candidate, Trained
from cxrgate.registry.connection import Connection
from cxrgate.registry.entries import ModelRef
from cxrgate.registry.runs import RunInfo, ensure_run, log_estimates
from cxrgate.registry.versions import Package, ensure_version

EVIDENCE_TAG = "sha256.evidence"
# The rest are in the attached metrics.csv. MLflow's pages crawl with thousands of metrics.
LOGGED_METRICS = {"auc", "wafroc", "wafroc1", "sensitivity_at_1fp", "sensitivity", "specificity"}
LIBRARIES = ("torch", "torchvision", "timm", "safetensors", "pydicom", "pillow")


def publish(connection: Connection, trained: Trained, ref: ModelRef) -> ModelVersion:
    """Attach the evidence too if it is at hand, which it is not for an archived champion."""
    info = RunInfo.of(trained.name, trained.training.lineage, trained.manifest.notice)
    run = ensure_run(connection, info, trained.training)
    if isinstance(trained, Candidate):
        _log_evidence(connection, run, trained)
    version = ensure_version(connection, run, _package(info, trained))
    _tag_verdict(connection, version, ref)
    return version


def _package(info: RunInfo, trained: Trained) -> Package:
    scores = Schema([ColSpec("double", finding) for finding in trained.manifest.findings])
    signature = ModelSignature(Schema([ColSpec("binary", "image")]), scores)
    loader = "cxrgate.registry.pyfunc"
    return Package(info, trained.bundle, trained.bundle_sha256, loader, signature, LIBRARIES)


def _tag_verdict(connection: Connection, version: ModelVersion, ref: ModelRef) -> None:
    passed = ref.outcome == Outcome.PASS
    tags = {
        "verdict": str(ref.outcome),
        "approved_findings": ", ".join(ref.findings) if passed else "none",
    }
    for key, value in tags.items():
        if version.tags.get(key) != value:
            connection.client.set_model_version_tag(connection.name, version.version, key, value)


def _log_evidence(connection: Connection, run: Run, candidate: Candidate) -> None:
    verdict = candidate.verdict
    digest = hash_text(verdict.sha256 + hash_files(candidate.attachments.values()))
    if run.data.tags.get(EVIDENCE_TAG) == digest:
        return

    client, run_id = connection.client, run.info.run_id
    metrics = candidate.metrics[candidate.metrics["metric"].isin(LOGGED_METRICS)]
    log_estimates(connection, run, metrics, ["cohort", "finding", "metric"])
    with TemporaryDirectory() as scratch:
        for name, path in candidate.attachments.items():
            Path(scratch, name).parent.mkdir(exist_ok=True)
            shutil.copyfile(path, Path(scratch, name))
        verdict.save(Path(scratch, "verdict.json"))
        # The ledger cites a verdict by its hash, so these copies are never overwritten.
        cited = Path(scratch, "history", verdict.sha256[:12])
        verdict.save(cited / "verdict.json")
        if "dossier.html" in candidate.attachments:
            shutil.copy(Path(scratch, "dossier.html"), cited)
        connection.artifacts_of(run).log_artifacts(scratch)
    tags = {f"sha256.{name}": value for name, value in verdict.subject.items()}
    tags["verdict"] = str(verdict.verdict)
    client.log_batch(run_id, tags=[RunTag(*tag) for tag in tags.items()])
    # Last, so that an interrupted upload is repeated.
    client.set_tag(run_id, EVIDENCE_TAG, digest)
