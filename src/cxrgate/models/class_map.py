"""A fine map of each finding, from which a film's score is pooled, and which boxes help to teach.

Behind average pooling, evidence may lie anywhere on a map, and so Grad-CAM's peak often misses the
lesion. Here, as in PYLON (Preechakul et al. 2022), a feature pyramid gives each small cell a logit,
and the hottest cells make the score.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from cxrgate.models.layers import projections
from cxrgate.models.losses import mean_cross_entropy
from cxrgate.models.network import Target
from cxrgate.runtime import ranks

MAP_STRIDES = (8, 16, 32)
CHANNELS = 128
POSITION_WAVES = 4
POINTING_WEIGHT = 0.1
# A box spans four standard deviations of the bell that the map should match.
BELL_WIDTH = 1 / 4


class ClassMap(nn.Module):
    """Turns a backbone's stages at `MAP_STRIDES` into logits: (films, findings, rows, columns)."""

    def __init__(self, widths: Sequence[int], findings: int) -> None:
        super().__init__()
        self.projections = projections(widths, CHANNELS)
        self.positions = Positions(CHANNELS)
        self.head = nn.Linear(CHANNELS, findings)

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        levels = [project(stage) for project, stage in zip(self.projections, stages, strict=True)]
        fused = levels.pop()
        for level in reversed(levels):
            fused = level + functional.interpolate(fused, level.shape[-2:], mode="bilinear")
        features = functional.silu(self.positions(fused)).float()
        # In bfloat16 the scores would tie.
        with torch.autocast(features.device.type, enabled=False):
            return self.head(features.movedim(1, -1)).movedim(-1, 1)


class Positions(nn.Module):
    """Add to each cell of a map a learned code for its place on the film.

    A convolution treats all places alike, but a heart or an effusion has its own.
    """

    waves: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("waves", math.pi * torch.arange(1.0, POSITION_WAVES + 1), False)
        self.across, self.down = (nn.Linear(POSITION_WAVES, channels, False) for _ in range(2))

    def forward(self, level: Tensor) -> Tensor:
        cells = level.shape[-1]
        centres = (torch.arange(cells, device=level.device) + 0.5) / cells
        cosines = (centres[:, None] * self.waves).cos()
        return level + (self.across(cosines) + self.down(cosines)[:, None]).permute(2, 0, 1)


def pooled_logits(cells: Tensor) -> Tensor:
    """Take a film's odds to be the mean of its cells' odds."""
    return cells.logsumexp(dim=(2, 3)) - math.log(cells.shape[-1] ** 2)


def map_losses(cells: Tensor, targets: list[Target], size: int) -> dict[str, Tensor]:
    """Let the labels teach how hot a map is, and the boxes where."""
    labels = torch.stack([target.labels for target in targets])
    return {
        "map_labels": mean_cross_entropy(pooled_logits(cells), labels),
        "pointing": POINTING_WEIGHT * pointing_loss(cells, targets, size),
    }


def pointing_loss(cells: Tensor, targets: list[Target], size: int) -> Tensor:
    """Give the mean cross-entropy of a finding's map with a bell on each of its boxes.

    It moves a map's heat, and leaves its level to the labels. With no box it is 0.
    """
    log_shares = cells.flatten(2).log_softmax(dim=2)
    maps = torch.cat([own[t.box_findings] for own, t in zip(log_shares, targets, strict=True)])
    side = cells.shape[-1]
    start, end = (torch.cat([target.boxes for target in targets]) * side / size).chunk(2, dim=1)
    centres = torch.arange(side, device=cells.device) + 0.5
    widths = (BELL_WIDTH * (end - start)).clamp(min=0.5)
    distances = (centres - (start + end)[..., None] / 2) / widths[..., None]
    across, down = (-distances.square() / 2).softmax(dim=2).unbind(dim=1)
    bells = (down[:, :, None] * across[:, None]).flatten(1)
    return -(bells * maps).sum() / ranks.share_of_total(maps.new_full((), len(maps)))
