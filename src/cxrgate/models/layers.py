"""The layers that several networks share."""

import torch
from torch import Tensor, nn

NORM_GROUPS = 8


def group_norm(channels: int) -> nn.Module:
    # Detectors train on a few films at a time, too few for batch statistics.
    return nn.GroupNorm(NORM_GROUPS, channels)


@torch.no_grad()
def start_at_prevalences(head: nn.Linear, prevalences: Tensor) -> None:
    """Make a classifier's last layer give every film each finding's prevalence.

    A short run never unlearns random weights. And from a bias of 0, the weights learn a finding's
    rarity, which blanks its heat map.
    """
    head.weight.zero_()
    head.bias.copy_(prevalences.logit(eps=1e-3))
