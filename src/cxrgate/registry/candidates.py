"""A trained, sealed and judged model, as its files describe it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from cxrgate.errors import InputError
from cxrgate.gates.verdict import Verdict
from cxrgate.models.manifest import MANIFEST_FILE, BundleManifest, bundle_hash
from cxrgate.registry.entries import ModelRef
from cxrgate.training.records import TrainingRecord


@dataclass(frozen=True)
class Trained:
    """All that a run and a version are rebuilt from."""

    name: str
    bundle: Path
    training: TrainingRecord

    @cached_property
    def manifest(self) -> BundleManifest:
        return BundleManifest.load(self.bundle / MANIFEST_FILE)

    @cached_property
    def bundle_sha256(self) -> str:
        return bundle_hash(self.bundle)


@dataclass(frozen=True)
class Candidate(Trained):
    verdict: Verdict
    metrics: pd.DataFrame
    attachments: dict[str, Path]
    """Files to show in MLflow, by their path among the run's artifacts."""

    def __post_init__(self) -> None:
        judged = self.verdict.subject.get("bundle") == self.bundle_sha256
        if not judged or self.training.weights_sha256 != self.manifest.weights_sha256:
            raise InputError(
                f"The verdict on {self.name} is about other weights than those in {self.bundle}.\n"
                "Run `dvc repro` to bring the evidence up to date."
            )

    @property
    def contender(self) -> ModelRef:
        return ModelRef(
            model=self.name,
            bundle=self.bundle_sha256,
            weights=self.manifest.weights_sha256,
            verdict=self.verdict.sha256,
            basis=self.verdict.basis,
            outcome=self.verdict.verdict,
            findings=self.verdict.policy.findings,
            cohorts=self.verdict.cohorts,
        )
