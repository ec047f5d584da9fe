"""Publish an image model: its run, its evidence and its registered version."""

import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import Run, RunTag
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from cxrgate.data.files import hash_file, hash_files, hash_text
from cxrgate.gates.verdict import Outcome, Verdict
from cxrgate.registry.candidates import Candidate, Judged, Trained
from cxrgate.registry.connection import FAILURES, Connection
from cxrgate.registry.entries import ModelRef
from cxrgate.registry.runs import RunInfo, ensure_run, log_estimates, log_points
from cxrgate.registry.versions import ROLLED_BACK, Package, ensure_version, find_version
from cxrgate.training.records import Point, RunRecord

EVIDENCE_TAG, DOSSIER_TAG = "sha256.evidence", "sha256.dossier"
# MLflow's database holds no more.
LONGEST_DESCRIPTION = 5000
VERDICT, DOSSIER = "verdict.json", "dossier.html"
# The rest are in the attached metrics.csv. MLflow's pages crawl with thousands of metrics.
LOGGED_METRICS = {"auc", "wafroc", "wafroc1", "sensitivity_at_1fp", "sensitivity", "specificity"}
MEAN_EXTERNAL_AUC = "mean_external_auc"
PARAMS = ParamSchema([ParamSpec("details", "boolean", False)])
LIBRARIES = ("torch", "torchvision", "timm", "safetensors", "pydicom", "pillow")


def publish(
    connection: Connection, model: Trained, *, is_aside: bool = False, is_damaged: bool = False
) -> ModelVersion:
    """Attach whatever evidence is at hand. A verdict that is `aside` goes only into history/."""
    info = _run_info(model)
    bare = RunRecord(curves=[], best_step=0, weights_sha256=model.weights)
    run = ensure_run(connection, info, model.training or bare)
    if isinstance(model, Judged):
        _log_history(connection, run, model)
    if isinstance(model, Candidate) and not is_aside:
        _log_evidence(connection, run, model)
    version = ensure_version(connection, run, _package(info, model), is_damaged=is_damaged)
    if isinstance(model, Judged) and not is_aside:
        tag_verdict(connection, model.ref)
    return version


def attach_dossier(
    connection: Connection, model: Judged, dossier: Path, summary: str | None
) -> None:
    """With no `summary`, the dossier goes only into history/, and the version is left as it is."""
    version = find_version(connection, model.name, model.bundle_sha256)
    if version is None or version.run_id is None:
        return
    run = connection.client.get_run(version.run_id)
    artifacts, history = connection.artifacts_of(run), _cited(model.verdict.sha256)

    def has_one(folder: str | None) -> bool:
        return any(Path(file.path).name == DOSSIER for file in artifacts.list_artifacts(folder))

    with TemporaryDirectory() as scratch:
        copy = str(shutil.copyfile(dossier, Path(scratch, DOSSIER)))
        if not has_one(history):
            artifacts.log_artifact(copy, history)
        if summary is None:
            return
        if run.data.tags.get(DOSSIER_TAG) != (digest := hash_file(dossier)) or not has_one(None):
            artifacts.log_artifact(copy)
            connection.client.set_tag(version.run_id, DOSSIER_TAG, digest, synchronous=True)
    page = f"#/experiments/{run.info.experiment_id}/runs/{version.run_id}/artifacts/{DOSSIER}"
    description = f"The dossier is [{DOSSIER}]({page}), among the source run's artifacts.\n\n"
    description = (description + summary)[:LONGEST_DESCRIPTION]
    if version.description != description:
        connection.client.update_model_version(connection.name, version.version, description)


def tag_verdict(connection: Connection, ref: ModelRef) -> None:
    if (version := find_version(connection, ref.model, ref.bundle)) is None:
        return
    passed = ref.outcome == Outcome.PASS
    tags = {
        "verdict": str(ref.outcome),
        "approved_findings": ", ".join(ref.findings) if passed else "none",
    }
    for key, value in tags.items():
        if version.tags.get(key) != value:
            connection.client.set_model_version_tag(connection.name, version.version, key, value)


def tag_rollback(connection: Connection, ref: ModelRef) -> None:
    version = find_version(connection, ref.model, ref.bundle)
    if version and ROLLED_BACK not in version.tags:
        connection.client.set_model_version_tag(connection.name, version.version, ROLLED_BACK, "1")


def fetch_verdict(connection: Connection, ref: ModelRef) -> Verdict | None:
    """Give the verdict that a ledger entry cites, if MLflow still has it."""
    if (version := find_version(connection, ref.model, ref.bundle)) and version.run_id:
        with TemporaryDirectory() as scratch, suppress(*FAILURES, FileNotFoundError):
            artifacts = connection.artifacts_of(connection.client.get_run(version.run_id))
            path = artifacts.download_artifacts(f"{_cited(ref.verdict)}/{VERDICT}", scratch)
            return Verdict.load(Path(path))
    return None


def _run_info(model: Trained) -> RunInfo:
    manifest = model.manifest
    if model.training:
        return RunInfo.of(model.name, model.training.lineage, manifest.notice)
    params: dict[str, object]
    if manifest.training:
        params = {"seed": manifest.training.seed}
    else:
        # Users' own keys may hold letters that MLflow refuses in a name.
        settings = manifest.settings.model_dump(mode="json")
        params = {key: str(value) for key, value in settings.items()}
    return RunInfo(model.name, manifest.settings.architecture, params, None, manifest.notice)


def _package(info: RunInfo, trained: Trained) -> Package:
    scores = Schema([ColSpec("double", finding) for finding in trained.manifest.findings])
    signature = ModelSignature(Schema([ColSpec("binary", "image")]), scores, PARAMS)
    loader = "cxrgate.registry.pyfunc"
    libraries = (*LIBRARIES, *trained.manifest.settings.libraries)
    return Package(info, trained.bundle, trained.bundle_sha256, loader, signature, libraries)


def _cited(verdict_sha256: str) -> str:
    return f"history/{verdict_sha256[:12]}"


def _log_history(connection: Connection, run: Run, model: Judged) -> None:
    """The ledger cites a verdict by its hash, so these copies are never overwritten."""
    artifacts, folder = connection.artifacts_of(run), _cited(model.verdict.sha256)
    if VERDICT not in {Path(file.path).name for file in artifacts.list_artifacts(folder)}:
        with TemporaryDirectory() as scratch:
            model.verdict.save(Path(scratch, VERDICT))
            artifacts.log_artifacts(scratch, folder)


def _log_evidence(connection: Connection, run: Run, candidate: Candidate) -> None:
    verdict = candidate.verdict
    digest = hash_text(verdict.sha256 + hash_files(candidate.attachments.values()))
    listed = {file.path for file in connection.artifacts_of(run).list_artifacts()}
    if run.data.tags.get(EVIDENCE_TAG) == digest and VERDICT in listed:
        return

    client, run_id = connection.client, run.info.run_id
    metrics = candidate.metrics[candidate.metrics["metric"].isin(LOGGED_METRICS)]
    log_estimates(connection, run, metrics, ["cohort", "finding", "metric"])
    external = [name for name, role in candidate.roles.items() if role == "external"]
    aucs = metrics[metrics["cohort"].isin(external) & (metrics["metric"] == "auc")]["estimate"]
    if aucs.count() and run.data.metrics.get(MEAN_EXTERNAL_AUC) != aucs.mean():
        log_points(connection, run_id, [Point(step=0, figures={MEAN_EXTERNAL_AUC: aucs.mean()})])
    with TemporaryDirectory() as scratch:
        for name, path in candidate.attachments.items():
            Path(scratch, name).parent.mkdir(exist_ok=True)
            shutil.copyfile(path, Path(scratch, name))
        verdict.save(Path(scratch, VERDICT))
        connection.artifacts_of(run).log_artifacts(scratch)
    tags = {f"sha256.{name}": value for name, value in verdict.subject.items()}
    tags |= {f"role.{name}": role for name, role in candidate.roles.items()}
    tags["verdict"] = str(verdict.verdict)
    client.log_batch(run_id, tags=[RunTag(*tag) for tag in tags.items()], synchronous=True)
    # Last, so that an interrupted upload is repeated.
    client.set_tag(run_id, EVIDENCE_TAG, digest, synchronous=True)
