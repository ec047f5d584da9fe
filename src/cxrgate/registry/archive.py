"""Keep each champion's files beside the ledger: its outputs will be overwritten by the next."""

import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from cxrgate.data.files import replacing
from cxrgate.models.manifest import bundle_files, bundle_hash
from cxrgate.registry.candidates import Trained
from cxrgate.registry.connection import FAILURES
from cxrgate.registry.entries import ModelRef
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.versions import download_bundle, find_version
from cxrgate.training.records import RECORD_FILE, TrainingRecord


def keep(ledger: Ledger, trained: Trained) -> None:
    folder = _folder(ledger, trained.bundle_sha256)
    if trained.training and not (folder / RECORD_FILE).exists():
        trained.training.save(folder / RECORD_FILE)
    if not _is_whole(folder / "bundle", trained.bundle_sha256):
        _copy_bundle(trained.bundle, folder / "bundle")


def recall(ledger: Ledger, ref: ModelRef) -> Trained | None:
    if (bundle := fetch_bundle(ledger, ref)) is None:
        return None
    record = bundle.parent / RECORD_FILE
    return Trained(ref.model, bundle, TrainingRecord.load(record) if record.exists() else None)


def fetch_bundle(ledger: Ledger, ref: ModelRef) -> Path | None:
    """Give the very bundle that was promoted, from MLflow if another machine promoted it."""
    bundle = _folder(ledger, ref.bundle) / "bundle"
    if not _is_whole(bundle, ref.bundle):
        connection = ledger.connection
        if version := find_version(connection, ref.model, ref.bundle):
            with TemporaryDirectory() as scratch, suppress(*FAILURES, FileNotFoundError):
                if downloaded := download_bundle(connection.client, version, Path(scratch)):
                    _copy_bundle(downloaded, bundle)
    return bundle if _is_whole(bundle, ref.bundle) else None


def _folder(ledger: Ledger, bundle_sha256: str) -> Path:
    return ledger.folder / bundle_sha256[:16]


def _is_whole(bundle: Path, sha256: str) -> bool:
    return bundle_hash(bundle) == sha256


def _copy_bundle(source: Path, destination: Path) -> None:
    for path in bundle_files(source):
        with replacing(destination / path.relative_to(source)) as partial:
            shutil.copyfile(path, partial)
