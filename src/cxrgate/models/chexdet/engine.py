"""The small interface behind which a detection library supplies CheXDet's two heads."""

from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor

from cxrgate.models.chexdet.settings import GENERAL_ANCHORS, CheXDetSettings

STRIDES = (4, 8, 16, 32)
LEVELS = [f"stride_{stride}" for stride in STRIDES]
CANDIDATES_PER_PROPOSAL = 4
PROPOSAL_NMS_IOU = 0.7
POOLED_SIDE = 7
# A region of this share of the film is pooled at stride 16.
CANONICAL_SIDE = 0.24
OFFSET_WEIGHTS = (10, 10, 5, 5)

type PerLevel = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class ScoredAnchors:
    """What the proposal head says of every anchor, finest level first."""

    anchors: Tensor  # (anchors, 4)
    objectness: Tensor  # (films, anchors)
    offsets: Tensor  # (films, anchors, 4)
    level_sizes: list[int]

    @classmethod
    def of(cls, anchors: Tensor, objectness: list[Tensor], offsets: list[Tensor]) -> Self:
        """Take each level's maps as the head gives them: (films, values, rows, columns)."""

        def joined(maps: list[Tensor]) -> Tensor:
            return torch.cat([level.permute(0, 2, 3, 1).flatten(1) for level in maps], dim=1)

        sizes = [level.shape[1:].numel() for level in objectness]
        return cls(anchors, joined(objectness), joined(offsets).unflatten(1, (-1, 4)), sizes)


class Engine(Protocol):
    """Boxes are (boxes, 4) corners in input pixels, in a list with one entry per film."""

    def score_anchors(self, pyramid: list[Tensor]) -> ScoredAnchors:
        """Run the proposal head, for training."""

    def propose(self, pyramid: list[Tensor]) -> list[Tensor]:
        """Return candidate regions, for prediction."""

    def describe(self, pyramid: list[Tensor], regions: list[Tensor]) -> Tensor:
        """Return (all regions, head width) features for the class and box layers."""

    def decode(self, regions: Tensor, offsets: Tensor) -> Tensor:
        """Move each region by its offsets."""


def anchor_shapes(config: CheXDetSettings) -> tuple[PerLevel, PerLevel]:
    """Give each level's sides in pixels, and its heights over widths."""
    levels = config.anchors or GENERAL_ANCHORS
    sides = tuple(tuple(side * config.size for side in level.sides) for level in levels)
    return sides, tuple(level.aspects for level in levels)
