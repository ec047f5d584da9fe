"""The bidirectional feature pyramid of EfficientDet (Tan et al. 2020)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

NORM_GROUPS = 8


class BiFPN(nn.Module):
    """Mix feature maps, finest first and each half the size of the last, into a pyramid."""

    def __init__(self, in_channels: Sequence[int], channels: int, layers: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, channels, 1, bias=False), _norm(channels))
            for width in in_channels
        )
        self.layers = nn.Sequential(*(_Layer(len(in_channels), channels) for _ in range(layers)))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        return self.layers(
            [project(level) for project, level in zip(self.projections, features, strict=True)]
        )


class _Layer(nn.Module):
    """One pass from coarse to fine, then one from fine to coarse."""

    def __init__(self, levels: int, channels: int) -> None:
        super().__init__()
        self.downward = nn.ModuleList(_Fusion(2, channels) for _ in range(levels - 1))
        # The coarsest level has no downward node, so it has one input fewer on the way up.
        self.upward = nn.ModuleList(_Fusion(n, channels) for n in [*[3] * (levels - 2), 2])

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        middle = list(inputs)
        for level in reversed(range(len(inputs) - 1)):
            coarser = functional.interpolate(middle[level + 1], size=inputs[level].shape[-2:])
            middle[level] = self.downward[level](inputs[level], coarser)

        outputs = [middle[0]]
        for level, fuse in enumerate(self.upward, start=1):
            own = [inputs[level], middle[level]] if level < len(inputs) - 1 else [inputs[level]]
            outputs.append(fuse(*own, functional.max_pool2d(outputs[-1], 2)))
        return outputs


class _Fusion(nn.Module):
    """Fast normalised fusion, followed by a depthwise separable convolution."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(inputs))
        self.convolve = nn.Sequential(
            nn.SiLU(),
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
            nn.Conv2d(channels, channels, 1, bias=False),
            _norm(channels),
        )

    def forward(self, *inputs: Tensor) -> Tensor:
        weights = self.weights.relu()
        shares = weights / (weights.sum() + 1e-4)
        fused = shares[0] * inputs[0]
        for share, level in zip(shares[1:], inputs[1:], strict=True):
            fused = fused + share * level
        return self.convolve(fused)


def _norm(channels: int) -> nn.Module:
    # Detectors train on a few films at a time, too few for batch statistics.
    return nn.GroupNorm(NORM_GROUPS, channels)
