"""A bundle as a registered version, which is found by the bundle's hash. Repeats add nothing."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature

from cxrgate.models.manifest import MANIFEST_FILE
from cxrgate.registry.connection import Connection
from cxrgate.registry.runs import RunInfo

BUNDLE_TAG = "sha256.bundle"


@dataclass(frozen=True)
class Package:
    """A bundle, and what MLflow needs in order to load it."""

    info: RunInfo
    bundle: Path
    sha256: str
    loader_module: str
    signature: ModelSignature
    libraries: Sequence[str]
    """Never cxrgate or detectron2: on PyPI those names are not ours, nor detectron2's makers'."""


def find_version(connection: Connection, model: str, bundle_sha256: str) -> ModelVersion | None:
    found = connection.client.search_model_versions(
        f"name = '{connection.name}' AND tags.`{BUNDLE_TAG}` = '{bundle_sha256}'"
        f" AND tags.model = '{model}'"
    )
    return min(found, key=lambda version: int(version.version), default=None)


def download_bundle(
    client: mlflow.MlflowClient, version: ModelVersion, scratch: Path
) -> Path | None:
    mlflow.artifacts.download_artifacts(
        version.source, dst_path=str(scratch), tracking_uri=client.tracking_uri
    )
    return next((manifest.parent for manifest in scratch.rglob(MANIFEST_FILE)), None)


def ensure_version(connection: Connection, run: Run, package: Package) -> ModelVersion:
    if found := find_version(connection, package.info.model, package.sha256):
        return found
    created = _create_version(connection, run, package)
    first = find_version(connection, package.info.model, package.sha256) or created
    if int(first.version) != int(created.version):
        # Another process registered the same bundle meanwhile.
        connection.client.delete_model_version(connection.name, created.version)
    return first


def _create_version(connection: Connection, run: Run, package: Package) -> ModelVersion:
    client, info = connection.client, package.info
    # Named by hash, so that sealing the same weights again leaves earlier versions as they were.
    artifact_path = f"checkpoint/{package.sha256[:12]}"
    with TemporaryDirectory() as scratch:
        _save_pyfunc(package, Path(scratch) / "model")
        connection.artifacts_of(run).log_artifacts(f"{scratch}/model", artifact_path)
    return client.create_model_version(
        connection.name,
        f"{run.info.artifact_uri}/{artifact_path}",
        run.info.run_id,
        tags={
            "model": info.model,
            "architecture": info.architecture,
            BUNDLE_TAG: package.sha256,
        },
        description=info.notice,
    )


def _save_pyfunc(package: Package, folder: Path) -> None:
    with warnings.catch_warnings():
        # The only example at hand would be a patient's film or report.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=package.loader_module,
            data_path=str(package.bundle),
            signature=package.signature,
            pip_requirements=[f"{name}=={metadata.version(name)}" for name in package.libraries],
        )
