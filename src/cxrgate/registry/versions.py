"""A bundle as a registered version, which is found by the bundle's hash. Repeats add nothing."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature

from cxrgate.data.files import hash_text
from cxrgate.errors import InputError
from cxrgate.models.manifest import MANIFEST_FILE, bundle_hash, read_manifest
from cxrgate.registry.connection import FAILURES, Connection, find_run
from cxrgate.registry.runs import RunInfo
from cxrgate.registry.wheel import wheel_name, write_wheel

BUNDLE_TAG, ROLLED_BACK = "sha256.bundle", "rolled_back"
MLMODEL, WHEELS = "MLmodel", "wheels"


@dataclass(frozen=True)
class Package:
    """A bundle, and what MLflow needs in order to load it."""

    info: RunInfo
    bundle: Path
    sha256: str
    loader_module: str
    signature: ModelSignature
    libraries: Sequence[str]
    """Empty for a model that cannot be served, which then needs no environment.

    Never cxrgate or detectron2: on PyPI those names are not ours, nor detectron2's makers'.
    """
    tags: Mapping[str, str] = field(default_factory=dict)


def find_version(connection: Connection, model: str, bundle_sha256: str) -> ModelVersion | None:
    found = connection.client.search_model_versions(
        f"name = '{connection.name}' AND tags.`{BUNDLE_TAG}` = '{bundle_sha256}'"
        f" AND tags.model = '{model}'"
    )
    return min(found, key=lambda version: int(version.version), default=None)


def is_bundle(folder: Path, sha256: str) -> bool:
    """Tell whether a folder is this bundle. Of a Python model, the manifest is enough."""
    if bundle_hash(folder) == sha256:
        return True
    with suppress(InputError, FileNotFoundError):
        if (manifest := read_manifest(folder)).settings.is_code:
            return hash_text(manifest.sha256 + "".join(manifest.files)) == sha256
    return False


def download_bundle(
    client: mlflow.MlflowClient, version: ModelVersion, scratch: Path
) -> Path | None:
    """Give None unless the version has all that it was registered with, and that MLflow loads."""
    mlflow.artifacts.download_artifacts(
        version.source, dst_path=str(scratch), tracking_uri=client.tracking_uri
    )
    # The outermost, since a ready-made model's own files may have any name.
    folders = (manifest.parent for manifest in scratch.rglob(MANIFEST_FILE))
    if (bundle := min(folders, key=lambda folder: len(folder.parts), default=None)) is None:
        return None
    is_whole = any(scratch.rglob(MLMODEL)) and is_bundle(bundle, version.tags.get(BUNDLE_TAG, ""))
    return bundle if is_whole else None


def can_be_loaded(client: mlflow.MlflowClient, version: ModelVersion) -> bool:
    with TemporaryDirectory() as scratch, suppress(*FAILURES, FileNotFoundError):
        return download_bundle(client, version, Path(scratch)) is not None
    return False


def ensure_version(
    connection: Connection, run: Run, package: Package, *, is_damaged: bool = False
) -> ModelVersion:
    """A version whose files are lost gets them back. One whose run is lost too is replaced."""
    if found := find_version(connection, package.info.model, package.sha256):
        if found.run_id and (own_run := find_run(connection.client, found.run_id)):
            listed = connection.artifacts_of(own_run).list_artifacts(_artifact_path(package))
            if is_damaged or not any(file.path.endswith(MLMODEL) for file in listed):
                _upload(connection, own_run, package)
            return found
        connection.client.delete_model_version(connection.name, found.version)
    created = _create_version(connection, run, package)
    first = find_version(connection, package.info.model, package.sha256) or created
    if int(first.version) != int(created.version):
        # Another process registered the same bundle meanwhile.
        connection.client.delete_model_version(connection.name, created.version)
    return first


def _create_version(connection: Connection, run: Run, package: Package) -> ModelVersion:
    client, info = connection.client, package.info
    _upload(connection, run, package)
    if verdict := package.tags.get("verdict"):
        client.set_tag(run.info.run_id, "verdict", verdict, synchronous=True)
    return client.create_model_version(
        connection.name,
        f"{run.info.artifact_uri}/{_artifact_path(package)}",
        run.info.run_id,
        tags={
            "model": info.model,
            "architecture": info.architecture,
            BUNDLE_TAG: package.sha256,
            **package.tags,
        },
        description=info.notice,
    )


def _artifact_path(package: Package) -> str:
    # Named by hash, so that exporting the same weights again leaves earlier versions as they were.
    return f"checkpoint/{package.sha256[:12]}"


def _upload(connection: Connection, run: Run, package: Package) -> None:
    with TemporaryDirectory() as scratch:
        _save_pyfunc(package, Path(scratch) / "model")
        connection.artifacts_of(run).log_artifacts(f"{scratch}/model", _artifact_path(package))


def _save_pyfunc(package: Package, folder: Path) -> None:
    # Without a build's own label, such as +cpu, which PyPI does not have.
    pinned = [f"{name}=={metadata.version(name).partition('+')[0]}" for name in package.libraries]
    with warnings.catch_warnings():
        # The only example at hand would be a patient's film or report.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=package.loader_module,
            data_path=str(package.bundle),
            signature=package.signature,
            pip_requirements=[*pinned, f"{WHEELS}/{wheel_name()}"] if pinned else [],
        )
    if pinned:
        write_wheel(folder / WHEELS)
