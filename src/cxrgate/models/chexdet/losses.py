"""The detector's training losses, on tensors of fixed shape (Ren et al. 2015).

On a GPU, the host must wait for any tensor whose size depends on values. So training masks what
it does not want, and never leaves it out.

Both engines do this film by film, and make the host wait for the device some twenty times on each.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import batched_nms, box_iou

from cxrgate.models.chexdet.engine import (
    CANDIDATES_PER_PROPOSAL,
    OFFSET_WEIGHTS,
    PROPOSAL_NMS_IOU,
    ScoredAnchors,
)
from cxrgate.models.chexdet.settings import CheXDetSettings
from cxrgate.models.losses import masked_cross_entropy, mean_cross_entropy
from cxrgate.models.network import Target
from cxrgate.runtime import ranks


@dataclass(frozen=True)
class BatchTruth:
    """A batch's labels and boxes. Boxes are padded with empty ones, which overlap nothing."""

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
    top_draws, top_rows = draws.where(foreground, -1).topk(min(most_foreground, width))
    priority = draws.where(background, -1).scatter_reduce(
        1, top_rows, (top_draws + 1).where(top_draws >= 0, -1), "amax"
    )
    priority, chosen = priority.topk(min(count, width))
    return chosen, priority >= 0


def take(values: Tensor, chosen: Tensor) -> Tensor:
    """From (films, candidates, columns), take each film's chosen rows."""
    return values.gather(1, chosen[..., None].expand(-1, -1, values.shape[2]))


def box_offset_loss(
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


BACKGROUND_IOU = 0.3
LOSS_BETA = 1 / 9
# Both engines' limit on the logarithm of a side's growth.
MOST_GROWTH = math.log(1000 / 16)


def proposal_losses(
    scored: ScoredAnchors, truth: BatchTruth, config: CheXDetSettings
) -> dict[str, Tensor]:
    """Return the proposal head's losses on objectness and on offsets.

    A film with an unboxed positive gives no background anchors, since any may be the lesion.
    """
    films, anchors = scored.objectness.shape
    overlaps = box_iou(truth.boxes, scored.anchors)
    overlap, nearest = overlaps.max(dim=1)
    # Each box has its best anchors, however poor they are.
    best = overlaps.amax(dim=2, keepdim=True)
    is_best = (overlaps == best.where(best > 0, torch.nan)).any(dim=1)
    foreground = is_best | (overlap >= config.anchor_iou)
    is_certain = ~truth.unboxed_positives.any(dim=1, keepdim=True)
    chosen, filled = sample(
        truth.draw([anchors] * films, width=anchors),
        foreground,
        (overlap < BACKGROUND_IOU) & ~foreground & is_certain,
        count=config.sampled_anchors,
        most_foreground=config.sampled_anchors // 2,
    )
    on_lesion = foreground.gather(1, chosen)
    losses = {
        "objectness": masked_cross_entropy(
            scored.objectness.gather(1, chosen), on_lesion.float().where(filled, torch.nan)
        ),
        "proposal_boxes": box_offset_loss(
            take(scored.offsets, chosen),
            scored.anchors[chosen],
            take(truth.boxes, nearest.gather(1, chosen)),
            on_lesion & filled,
            weights=(1, 1),
            beta=LOSS_BETA,
        ),
    }
    # By a constant, since a batch may have no anchor to learn from.
    return {name: loss / (config.sampled_anchors * films) for name, loss in losses.items()}


@torch.no_grad()
def best_proposals(scored: ScoredAnchors, config: CheXDetSettings) -> Tensor:
    """Give (films, proposals, 4), best first. A film with too few is padded with empty boxes."""
    candidates, candidate_levels, first = [], [], 0
    for level, objectness in enumerate(scored.objectness.split(scored.level_sizes, dim=1)):
        best = objectness.topk(min(CANDIDATES_PER_PROPOSAL * config.proposals, objectness.shape[1]))
        candidates.append(best.indices + first)
        candidate_levels.append(torch.full_like(best.indices, level))
        first += objectness.shape[1]
    chosen = torch.cat(candidates, dim=1)
    scores = scored.objectness.gather(1, chosen)
    # The pooler must never meet a NaN. The losses will show that training has diverged.
    boxes = _moved(scored.anchors[chosen], take(scored.offsets, chosen)).nan_to_num_()
    boxes.clamp_(0, config.size)

    usable = torch.zeros_like(scores, dtype=torch.bool)
    # Film by film, which costs a wait for each, since the work grows with the square of the boxes.
    for own, *film in zip(usable, boxes, scores, torch.cat(candidate_levels, dim=1), strict=True):
        own.index_fill_(0, batched_nms(*film, PROPOSAL_NMS_IOU), True)
    usable &= (boxes[..., 2:] > boxes[..., :2]).all(dim=2)
    best = scores.where(usable, -torch.inf).topk(min(config.proposals, scores.shape[1]))
    return take(boxes.where(usable[..., None], 0), best.indices)


def _moved(anchors: Tensor, offsets: Tensor) -> Tensor:
    (start, end), (shifts, growth) = anchors.chunk(2, dim=-1), offsets.chunk(2, dim=-1)
    sides = end - start
    centres = start + sides * (shifts + 0.5)
    halves = sides * growth.clamp(max=MOST_GROWTH).exp() / 2
    return torch.cat([centres - halves, centres + halves], dim=-1)


FOREGROUND_IOU = 0.5
FOREGROUND_SHARE = 0.25


@dataclass(frozen=True)
class SampledRegions:
    """The regions to learn from, equally many for each film. Padding has no known label."""

    regions: Tensor  # (films, regions, 4)
    labels: Tensor  # (films, regions, findings): 1, 0, or NaN for unknown
    boxes: Tensor  # (films, regions, 4): where a region on a lesion should move to
    filled: Tensor  # (films, regions)


def label_regions(overlaps: Tensor, truth: BatchTruth) -> Tensor:
    """Label each region for each finding, since one opacity can be two findings.

    Away from its boxes a finding is absent, unless it is unknown on this film or present with
    no box. Then no region is background for it. `overlaps` is (films, regions, boxes).
    """
    on_finding = ((overlaps >= FOREGROUND_IOU)[..., None] & truth.box_findings[:, None]).any(dim=2)
    uncertain = truth.labels.isnan() | truth.unboxed_positives
    return on_finding.float().masked_fill(uncertain[:, None] & ~on_finding, torch.nan)


def sample_regions(proposals: Tensor, truth: BatchTruth, count: int) -> SampledRegions:
    # The true boxes join in, so that the heads learn before the proposals are any good.
    regions = torch.cat([proposals, truth.boxes], dim=1)
    is_real = (regions[..., 2:] > regions[..., :2]).all(dim=2)
    overlaps = box_iou(regions, truth.boxes)
    overlap, nearest = overlaps.max(dim=2)
    on_lesion = overlap >= FOREGROUND_IOU
    counts = [proposals.shape[1] + boxes for boxes in truth.box_counts]
    chosen, filled = sample(
        truth.draw(counts, width=regions.shape[1]),
        on_lesion & is_real,
        ~on_lesion & is_real,
        count=count,
        most_foreground=max(1, int(count * FOREGROUND_SHARE)),
    )
    return SampledRegions(
        take(regions, chosen),
        label_regions(take(overlaps, chosen), truth).where(filled[..., None], torch.nan),
        take(truth.boxes, nearest.gather(1, chosen)),
        filled,
    )


def film_logits(logits: Tensor, filled: Tensor) -> Tensor:
    """Take a film's odds to be the sum of its regions' odds."""
    return logits.where(filled[..., None], torch.finfo(logits.dtype).min).logsumexp(dim=1)


def bag_loss(logits: Tensor, filled: Tensor, labels: Tensor) -> Tensor:
    """Teach each film's labels to its regions as a whole: multiple-instance learning.

    A negative film lowers every region, the worst most, and a positive one raises whichever look
    most like the finding already.
    """
    known = labels.where(filled.any(dim=1, keepdim=True), torch.nan)
    return mean_cross_entropy(film_logits(logits, filled), known)


def region_losses(logits: Tensor, offsets: Tensor, sampled: SampledRegions) -> dict[str, Tensor]:
    """Average both losses over all regions. Only those on a lesion have offsets to learn."""
    regions = ranks.share_of_total(sampled.filled.sum())
    on_lesion = (sampled.labels == 1).any(dim=2)
    boxes = box_offset_loss(
        offsets, sampled.regions, sampled.boxes, on_lesion, weights=OFFSET_WEIGHTS[::2], beta=1
    )
    return {
        "classification": masked_cross_entropy(logits, sampled.labels) / regions,
        "boxes": boxes / regions,
    }
