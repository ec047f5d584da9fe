"""A trained, sealed and judged model, as its files describe it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from cxrgate.errors import InputError
from cxrgate.gates.verdict import Verdict
from cxrgate.models.manifest import Manifest, bundle_hash, read_manifest
from cxrgate.registry.entries import Approval, Context, ModelRef
from cxrgate.training.records import TrainingRecord


@dataclass(frozen=True)
class Trained:
    """All that a run and a version are rebuilt from."""

    name: str
    bundle: Path
    training: TrainingRecord | None
    """None for a ready-made model, and for a champion of which only the bundle is left."""

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.bundle)

    @cached_property
    def bundle_sha256(self) -> str:
        return bundle_hash(self.bundle)

    @property
    def weights(self) -> str:
        return self.manifest.weights_sha256

    @property
    def recipe_sha256(self) -> str:
        """Hash the network, recipe and data, without the seed or what tuning drew with it."""
        winner = self.training and self.training.lineage.tuning.winner
        return self.manifest.recipe_sha256(winner.settings if winner else ())


@dataclass(frozen=True)
class Judged(Trained):
    verdict: Verdict
    context: Context | None = field(default=None, kw_only=True)
    approval: Approval = field(kw_only=True)

    def __post_init__(self) -> None:
        judged = self.verdict.subject.get("bundle") == self.bundle_sha256
        if not judged or (self.training and self.training.weights_sha256 != self.weights):
            raise InputError(
                f"The verdict on {self.name} is about other weights than those in {self.bundle}.\n"
                "Run `dvc repro` to bring the evidence up to date."
            )

    @property
    def ref(self) -> ModelRef:
        return ModelRef(
            model=self.name,
            bundle=self.bundle_sha256,
            weights=self.weights,
            verdict=self.verdict.sha256,
            basis=self.verdict.basis,
            outcome=self.verdict.verdict,
            approval=self.approval,
            cohorts=list(self.context.films) if self.context else self.verdict.cohorts,
            context=self.context,
        )


@dataclass(frozen=True)
class Candidate(Judged):
    """One of the study's own models."""

    metrics: pd.DataFrame
    attachments: dict[str, Path]
    """Files to show in MLflow, by their path among the run's artifacts."""
    roles: dict[str, str] = field(default_factory=dict)
    """Of the study's cohorts."""
