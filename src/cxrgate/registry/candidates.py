"""A trained, sealed and judged model, as its files describe it."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cxrgate.errors import InputError
from cxrgate.gates.verdict import Verdict
from cxrgate.models.manifest import MANIFEST_FILE, Manifest, bundle_hash
from cxrgate.training.records import TrainingRecord


@dataclass(frozen=True)
class Candidate:
    name: str
    bundle: Path
    training: TrainingRecord
    verdict: Verdict
    metrics: pd.DataFrame
    attachments: dict[Path, str | None]
    """Files to show in MLflow, each with the artifact folder to put it in."""

    def __post_init__(self) -> None:
        judged = self.verdict.subject.get("bundle") == bundle_hash(self.bundle)
        if not judged or self.training.weights_sha256 != self.manifest.weights_sha256:
            raise InputError(
                f"The verdict on {self.name} is about other weights than those in {self.bundle}.\n"
                "Run `dvc repro` to bring the evidence up to date."
            )

    @property
    def manifest(self) -> Manifest:
        return Manifest.load(self.bundle / MANIFEST_FILE)

    @property
    def bundle_sha256(self) -> str:
        return self.verdict.subject["bundle"]
