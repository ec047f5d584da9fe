"""The small interface behind which a detection library supplies CheXDet's two heads."""

from typing import Protocol

from torch import Tensor

from cxrgate.models.chexdet import CheXDetArchitecture
from cxrgate.models.chexdet.anchors import GENERAL_ANCHORS
from cxrgate.models.network import Target

STRIDES = (4, 8, 16, 32)
LEVELS = [f"stride_{stride}" for stride in STRIDES]
BACKGROUND, IGNORED = 0, -1
BACKGROUND_IOU = 0.3
PROPOSAL_LOSS_BETA = 1 / 9
POOLED_SIDE = 7
# A region of this share of the film is pooled at stride 16.
CANONICAL_SIDE = 0.24
OFFSET_WEIGHTS = (10, 10, 5, 5)

type PerLevel = tuple[tuple[float, ...], ...]


class Engine(Protocol):
    """Boxes are (boxes, 4) corners in input pixels, in a list with one entry per film."""

    def propose(
        self, pyramid: list[Tensor], targets: list[Target] | None = None
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Return candidate regions and, given targets, the proposal losses.

        A film with an unboxed positive must give no background anchors: any may be the lesion.
        """

    def describe(self, pyramid: list[Tensor], regions: list[Tensor]) -> Tensor:
        """Return (all regions, head width) features for the class and box layers."""

    def encode(self, regions: Tensor, boxes: Tensor) -> Tensor:
        """Return the offsets that would move each region onto its box."""

    def decode(self, regions: Tensor, offsets: Tensor) -> Tensor:
        """Move each region by its offsets."""


def anchor_shapes(config: CheXDetArchitecture) -> tuple[PerLevel, PerLevel]:
    """Give each level's sides in pixels, and its heights over widths."""
    levels = config.anchors or GENERAL_ANCHORS
    sides = tuple(tuple(side * config.size for side in level.sides) for level in levels)
    return sides, tuple(level.aspects for level in levels)
