"""Open a bundle of any kind as a `Model`. Only a trained network's needs torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from cxrgate.data.findings import can_supply, parts_of
from cxrgate.errors import InputError
from cxrgate.imaging.framing import Framing
from cxrgate.models.architecture import Architecture
from cxrgate.models.manifest import (
    FILES,
    WEIGHTS_FILE,
    Manifest,
    bundle_hash,
    read_manifest,
    verified_file,
    verify_imported_files,
)
from cxrgate.models.model import Images, Model, ModelOutput, checked_output, framing_of, outputs_of
from cxrgate.models.predict import batch_size_of
from cxrgate.models.ready_made import Runnable
from cxrgate.stats.estimates import FloatArray

if TYPE_CHECKING:
    from cxrgate.models.network_model import NetworkModel


@dataclass(frozen=True)
class ReadyModel:
    """An imported model, narrowed to a study's findings. A merged one is its parts' maximum."""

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
        if lacking := [name for name in self.findings if not can_supply(name, offered)]:
            raise InputError(
                f"The model has no output for {', '.join(lacking)}. It has: {', '.join(offered)}.\n"
                "Name its outputs as the study names its `findings`, or remove those from there."
            )

    @property
    def size(self) -> int:
        return self.inner.size

    @property
    def framing(self) -> Framing:
        return framing_of(self.inner)

    @property
    def batch_size(self) -> int:
        return batch_size_of(self.inner)

    def for_scores_only(self) -> Self:
        return self

    def at_precision(self, precision: str) -> Self:
        raise InputError("A ready-made model runs at its own precision. Leave out `precision`.")

    def predict(self, images: Images, /) -> ModelOutput:
        output, offered = checked_output(self.inner, images), outputs_of(self.inner)
        columns = [
            list(map(offered.index, [name] if name in offered else parts_of(name)))
            for name in self.findings
        ]
        boxes = (
            None if output.boxes is None else [_renumbered(film, columns) for film in output.boxes]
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
    bundle: Path, device: str = "auto", *, study: Path | None = None, trust_code: bool = False
) -> BundledModel:
    """Load the model in a bundle, after checking its files against the manifest's hashes.

    Args:
        bundle: The bundle's folder.
        device: "cpu", "cuda" or "auto", for a trained network. An imported model places itself.
        study: The study's folder. Only a bundle that lacks its backbone's definition needs it.
        trust_code: Whether to run a maker's own code.
    """
    manifest = read_manifest(bundle)
    version = f"bundle {bundle_hash(bundle)[:12]}"
    match manifest.settings:
        case Architecture() as settings:
            model = _open_network(bundle, manifest, settings, device, study or Path())
            return replace(model, version=version)
        case Runnable() as settings if trust_code or not settings.is_code:
            return replace(_open_imported(bundle, manifest, settings), version=version)
        case Runnable():
            raise InputError(
                "This model is Python code, which is never served, nor run unasked.\n"
                f"Read {FILES}/ in its bundle, and if you trust it, open that bundle with "
                "`trust_code`."
            )
    raise InputError(
        "This model is known only by its scores, so there is nothing to run.\n"
        "Its bundle records which scores were judged. New films need its maker's own software."
    )


def _open_network(
    bundle: Path, manifest: Manifest, settings: Architecture, device: str, study: Path
) -> "NetworkModel":
    # Imported here, so that an imported model's bundle opens without torch.
    from cxrgate.models.backbones import with_backbone_definition
    from cxrgate.models.network_model import NetworkModel, load_network
    from cxrgate.runtime.hardware import choose_device

    chosen = choose_device(device)
    weights = verified_file(bundle / WEIGHTS_FILE, manifest.weights_sha256)
    settings = with_backbone_definition(settings, study)
    return NetworkModel(
        load_network(settings, len(manifest.findings), weights).to(chosen),
        manifest.findings,
        thresholds=manifest.thresholds,
        notice=manifest.notice,
        guard=manifest.guard,
    )


def _open_imported(bundle: Path, manifest: Manifest, settings: Runnable) -> ReadyModel:
    verify_imported_files(bundle, manifest)
    return ReadyModel(
        settings.open(bundle / FILES),
        manifest.findings,
        manifest.thresholds,
        manifest.notice,
        matched_expected=manifest.expected_scores is not None,
    )
