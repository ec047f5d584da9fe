"""A ready-made model as its study sees it, and how any bundle is opened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import torch

from cxrgate.data.files import hash_file
from cxrgate.data.findings import can_supply, parts_of
from cxrgate.errors import InputError
from cxrgate.models.manifest import FILES, BundleManifest, bundle_hash, read_manifest
from cxrgate.models.model import Images, Model, ModelOutput, checked_output, outputs_of
from cxrgate.models.network_model import NetworkModel
from cxrgate.models.predict import batch_size_of
from cxrgate.models.ready_made import Runnable
from cxrgate.stats.estimates import FloatArray


@dataclass(frozen=True)
class ReadyModel:
    """It scores just these findings, in this order. A merged one is the maximum of its parts."""

    inner: Model = field(repr=False)
    findings: Sequence[str]
    thresholds: Mapping[str, float] = field(default_factory=dict)
    notice: str | None = None
    version: str | None = None
    approved_findings: Sequence[str] | None = None
    matched_expected: bool = False
    """Whether it gave the scores that its users expected, and so is known to be fed rightly."""

    def __post_init__(self) -> None:
        offered = outputs_of(self.inner)
        if lacking := [one for one in self.findings if not can_supply(one, offered)]:
            raise InputError(
                f"The model has no output for {', '.join(lacking)}. It has: {', '.join(offered)}.\n"
                "Name its outputs as the study names its `findings`, or remove those from there."
            )

    @property
    def size(self) -> int:
        return self.inner.size

    @property
    def batch_size(self) -> int:
        return batch_size_of(self.inner)

    def for_scores_only(self) -> Self:
        return self

    def predict(self, images: Images, /) -> ModelOutput:
        output, offered = checked_output(self.inner, images), outputs_of(self.inner)
        columns = [
            list(map(offered.index, [one] if one in offered else parts_of(one)))
            for one in self.findings
        ]
        boxes = (
            None if output.boxes is None else [_renumbered(one, columns) for one in output.boxes]
        )
        scores, maps = (
            None if values is None else np.stack([values[:, own].max(1) for own in columns], 1)
            for values in (output.scores, output.heat_maps)
        )
        return ModelOutput(np.asarray(scores), boxes, maps)


def _renumbered(boxes: FloatArray, columns: Sequence[Sequence[int]]) -> list[list[float]]:
    """Give each box the place of every finding that its own output is a part of."""
    return [
        [*box[:5], place] for box in boxes for place, own in enumerate(columns) if box[5] in own
    ]


type BundledModel = NetworkModel | ReadyModel


def open_bundle(
    bundle: Path, device: torch.device, *, study: Path | None = None, trust_code: bool = False
) -> BundledModel:
    manifest = read_manifest(bundle)
    if isinstance(manifest, BundleManifest):
        return NetworkModel.load(bundle, device, study=study)
    if not isinstance(config := manifest.ready_made, Runnable):
        raise InputError(
            "This model is known only by its scores, so there is nothing to run.\n"
            "Its bundle records which scores were judged. New films need its maker's own software."
        )
    if config.is_code and not trust_code:
        raise InputError(
            "This model is Python code, which is never served, nor run unasked.\n"
            f"Read {FILES}/ in its bundle, and if you trust it, open that bundle with `trust_code`."
        )
    for name, sha256 in manifest.files.items():
        if not (path := bundle / FILES / name).is_file() or hash_file(path) != sha256:
            raise InputError(
                f"{path} is not the file that this bundle was sealed with.\n"
                "Restore it with `dvc checkout`."
            )
    return ReadyModel(
        config.open(bundle / FILES),
        manifest.findings,
        manifest.thresholds,
        manifest.notice,
        f"bundle {bundle_hash(bundle)[:12]}",
        matched_expected=manifest.expected_scores is not None,
    )
