"""The small interface behind which a detection library supplies CheXDet's two heads."""

from typing import Protocol

from torch import Tensor

from cxrgate.models.network import Target

STRIDES = (4, 8, 16, 32)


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
