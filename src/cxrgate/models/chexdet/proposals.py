"""The region proposal network in training (Ren et al. 2015), on a whole batch at once.

Both engines do this film by film, and make the host wait for the device some twenty times on each.
"""

import math

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_iou

from cxrgate.models.chexdet import CheXDetArchitecture
from cxrgate.models.chexdet.engine import CANDIDATES_PER_PROPOSAL, PROPOSAL_NMS_IOU, ScoredAnchors
from cxrgate.models.chexdet.truth import BatchTruth, misplacement, sample, take
from cxrgate.models.losses import masked_cross_entropy

BACKGROUND_IOU = 0.3
LOSS_BETA = 1 / 9
# Both engines' limit on the logarithm of a side's growth.
MOST_GROWTH = math.log(1000 / 16)


def proposal_losses(
    scored: ScoredAnchors, truth: BatchTruth, config: CheXDetArchitecture
) -> dict[str, Tensor]:
    """A film with an unboxed positive gives no background anchors: any may be the lesion."""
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
        "proposal_boxes": misplacement(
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
def best_proposals(scored: ScoredAnchors, config: CheXDetArchitecture) -> Tensor:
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
