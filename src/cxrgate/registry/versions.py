"""Publish a candidate: its run, its evidence and its registered version. Repeats add nothing."""

import hashlib
import warnings
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from cxrgate.files import hash_files
from cxrgate.gates.verdict import Outcome
from cxrgate.registry.candidates import Candidate
from cxrgate.registry.connection import Connection
from cxrgate.registry.runs import ensure_run, log_points
from cxrgate.training.records import Point

BUNDLE_TAG = "sha256.bundle"
EVIDENCE_TAG = "sha256.evidence"
# The rest are in the attached metrics.csv. MLflow's pages crawl with thousands of metrics.
LOGGED_METRICS = {"auc", "wafroc", "wafroc1", "sensitivity_at_1fp", "sensitivity", "specificity"}
METRIC_SUFFIXES = {"estimate": "", "ci_low": "_ci_low", "ci_high": "_ci_high"}
# cxrgate and detectron2 are left out: on PyPI those names are not ours, nor detectron2's makers'.
PINNED_LIBRARIES = ("torch", "torchvision", "timm", "safetensors", "highdicom", "pydicom", "pillow")


def publish(connection: Connection, candidate: Candidate) -> ModelVersion:
    notice = candidate.manifest.notice
    run = ensure_run(connection, candidate.name, candidate.training, notice=notice)
    _log_evidence(connection, run, candidate)
    version = _find_version(connection, candidate) or _create_version(connection, run, candidate)

    passed = candidate.verdict.verdict == Outcome.PASS
    tags = {
        "verdict": str(candidate.verdict.verdict),
        "approved_findings": ", ".join(candidate.verdict.policy.findings) if passed else "none",
    }
    for key, value in tags.items():
        if version.tags.get(key) != value:
            connection.client.set_model_version_tag(connection.name, version.version, key, value)
    return version


def _log_evidence(connection: Connection, run: Run, candidate: Candidate) -> None:
    evidence = candidate.verdict.model_dump_json() + hash_files(candidate.attachments)
    digest = hashlib.sha256(evidence.encode()).hexdigest()
    if run.data.tags.get(EVIDENCE_TAG) == digest:
        return

    client, run_id = connection.client, run.info.run_id
    figures = {
        f"{row['cohort']}/{row['finding']}/{row['metric']}{suffix}": row[column]
        for column, suffix in METRIC_SUFFIXES.items()
        for row in candidate.metrics.dropna(subset=column).to_dict("records")
        if row["metric"] in LOGGED_METRICS
    }
    log_points(connection, run_id, [Point(step=0, figures=figures)])
    for path, folder in candidate.attachments.items():
        client.log_artifact(run_id, str(path), folder)
    client.log_text(run_id, candidate.verdict.model_dump_json(indent=2), "verdict.json")
    for name, value in candidate.verdict.subject.items():
        client.set_tag(run_id, f"sha256.{name}", value)
    client.set_tag(run_id, "verdict", str(candidate.verdict.verdict))
    # Last, so that an interrupted upload is repeated.
    client.set_tag(run_id, EVIDENCE_TAG, digest)


def _find_version(connection: Connection, candidate: Candidate) -> ModelVersion | None:
    found = connection.client.search_model_versions(
        f"name = '{connection.name}' AND tags.`{BUNDLE_TAG}` = '{candidate.bundle_sha256}'"
        f" AND tags.model = '{candidate.name}'"
    )
    return found[0] if found else None


def _create_version(connection: Connection, run: Run, candidate: Candidate) -> ModelVersion:
    client, manifest = connection.client, candidate.manifest
    # Named by hash, so that sealing the same weights again leaves earlier versions as they were.
    artifact_path = f"checkpoint/{candidate.bundle_sha256[:12]}"
    with TemporaryDirectory() as scratch:
        _save_pyfunc(candidate, Path(scratch) / "model")
        client.log_artifacts(run.info.run_id, f"{scratch}/model", artifact_path)
    if not client.search_registered_models(f"name = '{connection.name}'"):
        client.create_registered_model(connection.name, description=manifest.notice)
    return client.create_model_version(
        connection.name,
        f"{run.info.artifact_uri}/{artifact_path}",
        run.info.run_id,
        tags={
            "model": candidate.name,
            "architecture": manifest.network.architecture,
            BUNDLE_TAG: candidate.bundle_sha256,
        },
        description=manifest.notice,
    )


def _save_pyfunc(candidate: Candidate, folder: Path) -> None:
    scores = Schema([ColSpec("double", finding) for finding in candidate.manifest.findings])
    # The only example at hand would be a patient's film.
    warnings.filterwarnings("ignore", ".*An input example was not provided")
    mlflow.pyfunc.save_model(
        str(folder),
        loader_module="cxrgate.registry.pyfunc",
        data_path=str(candidate.bundle),
        signature=ModelSignature(Schema([ColSpec("binary", "image")]), scores),
        pip_requirements=[f"{name}=={metadata.version(name)}" for name in PINNED_LIBRARIES],
    )
