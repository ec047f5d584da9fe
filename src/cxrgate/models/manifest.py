"""A bundle's manifest: all that is known of a model, besides its weights or files.

A bundle is a folder with `bundle.json`, and with either a trained network's weights or an imported
model's own files. Reading the manifest needs no torch.
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cxrgate.data.files import Record, hash_file, hash_files, hash_text
from cxrgate.data.predictions import ModelCard, TrainingSources
from cxrgate.errors import InputError
from cxrgate.imaging.framing import Framing
from cxrgate.imaging.guard import FilmGuard
from cxrgate.metrics.thresholds import ThresholdRule
from cxrgate.migrations.bundle import migrate_manifest
from cxrgate.models.architecture import AnySettings, Architecture
from cxrgate.models.ready_made import ReadyMade, Runnable
from cxrgate.models.recipe import Recipe

MANIFEST_FILE = "bundle.json"
WEIGHTS_FILE = "weights.safetensors"
FILES = "files"
"""The folder for an imported model's own files."""


class TrainingSummary(BaseModel):
    """How a study trained a network."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    recipe: SerializeAsAny[Recipe]
    pretrained: bool
    pretrained_on: list[str]
    """The hospitals whose films its backbone had seen before."""
    seed: int
    cohorts: list[str]


class Manifest(Record):
    """The contents of `bundle.json`, for a model of any kind. Earlier versions are read too."""

    format_version: Literal[3] = 3
    settings: AnySettings
    size: int | None
    """The side of its input. None for a model that is known only by its scores."""
    findings: list[str]

    thresholds: dict[str, float]
    declared_thresholds: list[str] = Field(default_factory=list)
    """The findings whose thresholds are its maker's. The others follow `threshold_rule`."""
    threshold_rule: ThresholdRule = ThresholdRule()
    calibration_sha256: str | None = None

    validation_auc: float | None
    validation_auc_with_swapped_surrounds: float | None = None
    """The same mean AUC, once each chest is set in another film's corners and edges."""
    expected_scores: str | None = None
    """How an imported model matched the scores that were expected of it, if any were."""

    weights_sha256: str
    """The hash of its weights or, if it is imported, its `identity`."""
    files: dict[str, str] | list[str] = Field(default_factory=dict)
    """The hash of each file in the bundle's `FILES`: by name or, for Python code, in order."""
    development_sha256: str
    training: TrainingSummary | None = None
    """None for an imported model."""
    notice: str | None
    guard: FilmGuard | None = None

    @property
    def description(self) -> str:
        return self.settings.description

    @property
    def is_trained(self) -> bool:
        return self.settings.is_trained

    @property
    def can_run(self) -> bool:
        return self.settings.can_run

    @property
    def can_be_served(self) -> bool:
        return self.settings.can_be_served

    @property
    def framing(self) -> Framing | None:
        """The input that it asks for. None for a model that is known only by its scores."""
        if self.size is None:
            return None
        if isinstance(self.settings, Runnable):
            return self.settings.preprocessing.framing(self.size)
        return Framing(self.size)

    @property
    def imported(self) -> ReadyMade | None:
        """The settings of an imported model, and None for one that a study trained."""
        return self.settings if isinstance(self.settings, ReadyMade) else None

    @property
    def trained_on(self) -> list[str] | None:
        """The cohorts that trained it, or those that its maker names. None if nobody has said."""
        if self.imported:
            return self.imported.trained_on
        return self.training.cohorts if self.training else None

    @property
    def pretrained_on(self) -> list[str]:
        return self.training.pretrained_on if self.training else []

    @property
    def selection_score(self) -> float:
        """The figure that chooses among trained models: the lower of its validation AUCs.

        A marker lifts the plain AUC, and not the other.
        """
        aucs = self.validation_auc, self.validation_auc_with_swapped_surrounds
        return min((auc for auc in aucs if auc is not None), default=0)

    def card(self, name: str, *, is_searchable: bool = True) -> ModelCard:
        """Describe it for the gates. `is_searchable` is false if it learned from other films."""
        return ModelCard(
            name=name,
            findings=self.findings,
            thresholds=self.thresholds,
            id=self.weights_sha256,
            training=TrainingSources(
                cohorts=self.training.cohorts if self.training else (),
                pretrained_on=self.pretrained_on,
                is_imported=not self.is_trained,
                declared=self.imported.trained_on if self.imported else None,
                is_searchable=is_searchable or not self.is_trained,
            ),
            can_run=self.can_run,
            is_preprocessing_unchecked=(
                self.can_run and not self.is_trained and self.expected_scores is None
            ),
        )

    def recipe_sha256(self, tuned: Collection[str] = ()) -> str:
        """Hash how the model was made, so that one that is made again in that way hashes alike.

        For a trained model that is its settings, recipe and films, without the seed or the `tuned`
        keys of the recipe. For an imported one it is its source's name and its settings.
        """
        if self.imported:
            return hash_text(f"{self.imported.source} {self.imported.identity({})}")
        settings, training = self.settings.model_dump(mode="json", exclude_defaults=True), []
        if self.training:
            recipe = self.training.recipe.model_dump(
                mode="json", exclude_defaults=True, exclude=set(tuned)
            )
            training = [recipe, self.training.pretrained]
        return hash_text(json.dumps([settings, *training, self.development_sha256], sort_keys=True))

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, given: Any) -> Any:
        return migrate_manifest(given)

    @field_validator("files")
    @classmethod
    def _drop_the_names_of_code(
        cls, files: dict[str, str] | list[str], info: ValidationInfo
    ) -> dict[str, str] | list[str]:
        """The manifest is published, and a file in a model's folder may bear a patient's name."""
        settings = info.data.get("settings")
        if settings and settings.is_code and isinstance(files, dict):
            return [files[name] for name in sorted(files, key=Path)]
        return files

    @field_validator("training", mode="before")
    @classmethod
    def _read_the_architectures_recipe(cls, given: Any, info: ValidationInfo) -> Any:
        settings = info.data.get("settings")
        if isinstance(settings, Architecture) and isinstance(given, dict) and "recipe" in given:
            return given | {"recipe": settings.recipe_type.model_validate(given["recipe"])}
        return given


def read_manifest(bundle: Path) -> Manifest:
    return Manifest.load(bundle / MANIFEST_FILE)


def verified_file(path: Path, sha256: str) -> Path:
    """Return the path of one of a bundle's files, or raise InputError if it has changed."""
    if not path.is_file() or hash_file(path) != sha256:
        raise InputError(
            f"{path} is not the file that this bundle was exported with.\n"
            "Restore it with `dvc checkout`."
        )
    return path


def verify_imported_files(bundle: Path, manifest: Manifest) -> None:
    """Raise InputError unless an imported model's files are those that it was exported with."""
    if isinstance(manifest.files, dict):
        for name, sha256 in manifest.files.items():
            verified_file(bundle / FILES / name, sha256)
        return
    # In order, but among any others, since a model's code may write beside itself.
    found = map(hash_file, _imported_files(bundle))
    if not all(sha256 in found for sha256 in manifest.files):
        raise InputError(
            f"{bundle / FILES} does not hold the files that this bundle was exported with.\n"
            "Restore it with `dvc checkout`."
        )


def bundle_files(folder: Path) -> list[Path]:
    """List the files that a bundle has now, so that one that has lost a file has another hash."""
    own = filter(Path.is_file, [folder / MANIFEST_FILE, folder / WEIGHTS_FILE])
    return [*own, *_imported_files(folder)]


def bundle_hash(folder: Path) -> str:
    return hash_files(bundle_files(folder))


def _imported_files(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, (folder / FILES).rglob("*")))
