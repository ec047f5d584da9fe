"""The description that travels with a model's weights. Reading it needs no torch."""

from pathlib import Path
from typing import Literal

from cxrgate.io.files import Record, hash_files
from cxrgate.models.architecture import AnyArchitecture, AnyRecipe

MANIFEST_FILE = "bundle.json"
WEIGHTS_FILE = "weights.safetensors"


class BundleManifest(Record):
    format_version: Literal[1, 2] = 2
    network: AnyArchitecture
    findings: list[str]
    thresholds: dict[str, float]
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

    @property
    def merit(self) -> float:
        """What chooses among passing models. A marker lifts the plain AUC, and not the other."""
        swapped = self.validation_auc_in_strangers_surrounds
        return self.validation_auc if swapped is None else min(self.validation_auc, swapped)


def bundle_hash(folder: Path) -> str:
    return hash_files([folder / MANIFEST_FILE, folder / WEIGHTS_FILE])
