"""Keep each champion's files beside the ledger: its outputs will be overwritten by the next."""

import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.exceptions import MlflowException

from cxrgate.io.files import replacing
from cxrgate.models.manifest import MANIFEST_FILE, WEIGHTS_FILE, bundle_hash
from cxrgate.registry.candidates import Trained
from cxrgate.registry.entries import ModelRef
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.versions import download_bundle, find_version
from cxrgate.training.records import RECORD_FILE, TrainingRecord


def keep(ledger: Ledger, trained: Trained) -> None:
    folder = _folder(ledger, trained.bundle_sha256)
    trained.training.save(folder / RECORD_FILE)
    _copy_bundle(trained.bundle, folder / "bundle")


def kept(ledger: Ledger, ref: ModelRef) -> Trained | None:
    folder = _folder(ledger, ref.bundle)
    if not (_is_whole(folder / "bundle", ref) and (folder / RECORD_FILE).exists()):
        return None
    return Trained(ref.model, folder / "bundle", TrainingRecord.load(folder / RECORD_FILE))


def fetch_bundle(ledger: Ledger, ref: ModelRef) -> Path | None:
    """Give the very bundle that was promoted, from MLflow if another machine promoted it."""
    bundle = _folder(ledger, ref.bundle) / "bundle"
    if not _is_whole(bundle, ref):
        connection = ledger.connection
        if version := find_version(connection, ref.model, ref.bundle):
            with TemporaryDirectory() as scratch, suppress(MlflowException, OSError):
                if downloaded := download_bundle(connection.client, version, Path(scratch)):
                    _copy_bundle(downloaded, bundle)
    return bundle if _is_whole(bundle, ref) else None


def _folder(ledger: Ledger, bundle_sha256: str) -> Path:
    return ledger.folder / bundle_sha256[:16]


def _is_whole(bundle: Path, ref: ModelRef) -> bool:
    is_there = all((bundle / name).exists() for name in (MANIFEST_FILE, WEIGHTS_FILE))
    return is_there and bundle_hash(bundle) == ref.bundle


def _copy_bundle(source: Path, destination: Path) -> None:
    for name in (MANIFEST_FILE, WEIGHTS_FILE):
        with replacing(destination / name) as partial:
            shutil.copyfile(source / name, partial)
