"""The layers that several networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

NORM_GROUPS = 8


def group_norm(channels: int) -> nn.Module:
    # Detectors train on a few films at a time, too few for batch statistics.
    return nn.GroupNorm(NORM_GROUPS, channels)


def projections(widths: Sequence[int], channels: int) -> nn.ModuleList:
    """Give a layer for each of a backbone's stages, which brings it to a pyramid's width."""
    return nn.ModuleList(
        nn.Sequential(nn.Conv2d(width, channels, 1, bias=False), group_norm(channels))
        for width in widths
    )


@torch.no_grad()
def start_at_prevalences(head: nn.Linear, prevalences: Tensor) -> None:
    """Make a classifier's last layer give every film each finding's prevalence.

    A short run never unlearns random weights. And from a bias of 0, the weights learn a finding's
    rarity, which blanks its heat map.
    """
    head.weight.zero_()
    head.bias.copy_(prevalences.logit(eps=1e-3))
