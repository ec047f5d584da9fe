"""Publish a candidate: its run, its evidence and its registered version. Repeats add nothing."""

import shutil
import warnings
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.entities import Run, RunTag
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from cxrgate.files import hash_files, hash_text
from cxrgate.gates.verdict import Outcome
from cxrgate.registry.candidates import Candidate, Trained
from cxrgate.registry.connection import Connection
from cxrgate.registry.entries import Contender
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
    version = ensure_version(connection, run, candidate)
    tag_verdict(connection, version, candidate.contender)
    return version


def find_version(connection: Connection, model: str, bundle_sha256: str) -> ModelVersion | None:
    found = connection.client.search_model_versions(
        f"name = '{connection.name}' AND tags.`{BUNDLE_TAG}` = '{bundle_sha256}'"
        f" AND tags.model = '{model}'"
    )
    return min(found, key=lambda version: int(version.version), default=None)


def ensure_version(connection: Connection, run: Run, trained: Trained) -> ModelVersion:
    if found := find_version(connection, trained.name, trained.bundle_sha256):
        return found
    created = _create_version(connection, run, trained)
    first = find_version(connection, trained.name, trained.bundle_sha256) or created
    if int(first.version) != int(created.version):
        # Another process registered the same bundle meanwhile.
        connection.client.delete_model_version(connection.name, created.version)
    return first


def tag_verdict(connection: Connection, version: ModelVersion, contender: Contender) -> None:
    passed = contender.outcome == Outcome.PASS
    tags = {
        "verdict": str(contender.outcome),
        "approved_findings": ", ".join(contender.findings) if passed else "none",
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
    figures = {
        f"{row['cohort']}/{row['finding']}/{row['metric']}{suffix}": row[column]
        for column, suffix in METRIC_SUFFIXES.items()
        for row in candidate.metrics.dropna(subset=column).to_dict("records")
        if row["metric"] in LOGGED_METRICS
    }
    log_points(connection, run_id, [Point(step=0, figures=figures)])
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
        client.log_artifacts(run_id, scratch)
    tags = {f"sha256.{name}": value for name, value in verdict.subject.items()}
    tags["verdict"] = str(verdict.verdict)
    client.log_batch(run_id, tags=[RunTag(*tag) for tag in tags.items()])
    # Last, so that an interrupted upload is repeated.
    client.set_tag(run_id, EVIDENCE_TAG, digest)


def _create_version(connection: Connection, run: Run, trained: Trained) -> ModelVersion:
    client, manifest = connection.client, trained.manifest
    # Named by hash, so that sealing the same weights again leaves earlier versions as they were.
    artifact_path = f"checkpoint/{trained.bundle_sha256[:12]}"
    with TemporaryDirectory() as scratch:
        _save_pyfunc(trained, Path(scratch) / "model")
        client.log_artifacts(run.info.run_id, f"{scratch}/model", artifact_path)
    return client.create_model_version(
        connection.name,
        f"{run.info.artifact_uri}/{artifact_path}",
        run.info.run_id,
        tags={
            "model": trained.name,
            "architecture": manifest.network.architecture,
            BUNDLE_TAG: trained.bundle_sha256,
        },
        description=manifest.notice,
    )


def _save_pyfunc(trained: Trained, folder: Path) -> None:
    scores = Schema([ColSpec("double", finding) for finding in trained.manifest.findings])
    # The only example at hand would be a patient's film.
    warnings.filterwarnings("ignore", ".*An input example was not provided")
    mlflow.pyfunc.save_model(
        str(folder),
        loader_module="cxrgate.registry.pyfunc",
        data_path=str(trained.bundle),
        signature=ModelSignature(Schema([ColSpec("binary", "image")]), scores),
        pip_requirements=[f"{name}=={metadata.version(name)}" for name in PINNED_LIBRARIES],
    )
