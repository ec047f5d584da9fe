"""A batch's truth in tensors of one shape, and the draws that choose what the heads learn from.

On a GPU, the host must wait for any tensor whose size depends on values. So training masks what
it does not want, and never leaves it out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from cxrgate.models.network import Target


@dataclass(frozen=True)
class BatchTruth:
    """Each film's boxes are padded with empty ones, which overlap nothing."""

    labels: Tensor  # (films, findings)
    boxes: Tensor  # (films, boxes, 4)
    box_findings: Tensor  # (films, boxes, findings): True at each box's own
    box_counts: list[int]
    generators: list[torch.Generator]

    @classmethod
    def of(cls, targets: Sequence[Target]) -> Self:
        labels = torch.stack([target.labels for target in targets])
        # One more than the most, so that a batch of normal films has a box to compare with.
        boxes = pad_sequence([target.boxes for target in targets], batch_first=True)
        findings = pad_sequence([target.box_findings for target in targets], True, -1)
        findings = functional.pad(findings, (0, 1), value=-1)
        return cls(
            labels,
            functional.pad(boxes, (0, 0, 0, 1)),
            findings[..., None] == torch.arange(labels.shape[1], device=labels.device),
            [len(target.boxes) for target in targets],
            [torch.Generator(labels.device).manual_seed(target.seed) for target in targets],
        )

    @property
    def unboxed_positives(self) -> Tensor:
        return (self.labels == 1) & ~self.box_findings.any(dim=1)

    def draw(self, counts: Sequence[int], *, width: int) -> Tensor:
        """Give each film so many draws from [0, 1), from its own seed, and pad them with -1."""
        draws = self.labels.new_full((len(counts), width), -1)
        for own, count, generator in zip(draws, counts, self.generators, strict=True):
            own[:count].uniform_(generator=generator)
        return draws


def sample(
    draws: Tensor, foreground: Tensor, background: Tensor, *, count: int, most_foreground: int
) -> tuple[Tensor, Tensor]:
    """Choose `count` candidates of each film by their draws: foreground first, then background.

    Return their indices, and which places are filled: a film may have too few candidates.
    """
    width = draws.shape[1]
    luck, lucky = draws.where(foreground, -1).topk(min(most_foreground, width))
    priority = draws.where(background, -1).scatter_reduce(
        1, lucky, (luck + 1).where(luck >= 0, -1), "amax"
    )
    priority, chosen = priority.topk(min(count, width))
    return chosen, priority >= 0


def take(values: Tensor, chosen: Tensor) -> Tensor:
    """From (films, candidates, columns), take each film's chosen rows."""
    return values.gather(1, chosen[..., None].expand(-1, -1, values.shape[2]))


def misplacement(
    offsets: Tensor,
    regions: Tensor,
    boxes: Tensor,
    wanted: Tensor,
    *,
    weights: tuple[float, float],
    beta: float,
) -> Tensor:
    """Sum the smooth L1 loss of the `wanted` offsets, which should move regions onto boxes.

    `weights` scale the shifts of the centres, and the logarithms of the sides' ratios.
    """
    (start, end), (box_start, box_end) = regions.chunk(2, dim=-1), boxes.chunk(2, dim=-1)
    sides = end - start
    shifts = (box_start + box_end - start - end) / sides * (weights[0] / 2)
    right = torch.cat([shifts, ((box_end - box_start) / sides).log() * weights[1]], dim=-1)
    errors = (offsets - right).where(wanted[..., None], 0)
    return functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="sum", beta=beta)
