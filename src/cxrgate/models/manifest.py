"""The description that travels with a model's weights. Reading it needs no torch."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Literal

from cxrgate.data.files import Record, hash_files
from cxrgate.imaging.guard import FilmGuard
from cxrgate.metrics.thresholds import ThresholdRule
from cxrgate.models.architecture import AnyArchitecture, AnyReadyMade, AnyRecipe, Architecture
from cxrgate.models.ready_made import ReadyMade, Runnable

MANIFEST_FILE = "bundle.json"
WEIGHTS_FILE = "weights.safetensors"
FILES = "files"
"""The folder for a ready-made model's own files."""


class BundleManifest(Record):
    format_version: Literal[1, 2] = 2
    network: AnyArchitecture
    findings: list[str]
    thresholds: dict[str, float]
    threshold_rule: ThresholdRule = ThresholdRule()
    calibration_sha256: str | None = None
    validation_auc: float
    validation_auc_in_strangers_surrounds: float | None = None
    weights_sha256: str

    recipe: AnyRecipe
    pretrained: bool
    pretrained_on: list[str]
    seed: int
    training_cohorts: list[str]
    development_sha256: str
    notice: str | None
    guard: FilmGuard | None = None

    @property
    def merit(self) -> float:
        """What chooses among passing models. A marker lifts the plain AUC, and not the other."""
        swapped = self.validation_auc_in_strangers_surrounds
        return self.validation_auc if swapped is None else min(self.validation_auc, swapped)

    @property
    def settings(self) -> Architecture:
        return self.network

    @property
    def size(self) -> int:
        return self.network.size

    @property
    def can_be_served(self) -> bool:
        return True


class ReadyManifest(Record):
    """Of a model that was made elsewhere."""

    format_version: Literal[1] = 1
    ready_made: AnyReadyMade
    files: dict[str, str]
    """The hash of each that the bundle holds."""
    size: int | None
    """None for a model that is known only by its scores."""
    findings: list[str]
    thresholds: dict[str, float]
    threshold_rule: ThresholdRule = ThresholdRule()
    calibration_sha256: str | None = None
    declared_thresholds: list[str]
    expected_scores: str | None
    """How it matched the scores that were expected of it, if any were."""
    validation_auc: float | None
    validation_auc_in_strangers_surrounds: float | None
    weights_sha256: str
    """Of its files, and of the settings that shape its scores."""
    development_sha256: str
    notice: str | None

    @property
    def merit(self) -> float:
        """With no validation films it has none, since test films choose nothing."""
        aucs = self.validation_auc, self.validation_auc_in_strangers_surrounds
        return min((auc for auc in aucs if auc is not None), default=0)

    @property
    def settings(self) -> ReadyMade:
        return self.ready_made

    @property
    def can_be_served(self) -> bool:
        """Whether the bundle alone scores new films, with no code of its maker's."""
        return isinstance(self.ready_made, Runnable) and not self.ready_made.is_code


type AnyManifest = BundleManifest | ReadyManifest


def read_manifest(bundle: Path) -> AnyManifest:
    path = bundle / MANIFEST_FILE
    # `load` says what is wrong with a damaged file.
    with suppress(ValueError, TypeError):
        if "ready_made" in json.loads(path.read_bytes()):
            return ReadyManifest.load(path)
    return BundleManifest.load(path)


def bundle_files(folder: Path) -> list[Path]:
    """List those that are there, so that a bundle that has lost one has another hash."""
    own = sorted((folder / FILES).rglob("*"))
    return list(filter(Path.is_file, [folder / MANIFEST_FILE, folder / WEIGHTS_FILE, *own]))


def bundle_hash(folder: Path) -> str:
    return hash_files(bundle_files(folder))
