"""What the region heads are taught: which regions, with which labels, and at what cost."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import box_iou

from cxrgate.models.chexdet.engine import OFFSET_WEIGHTS
from cxrgate.models.chexdet.truth import BatchTruth, misplacement, sample, take
from cxrgate.models.losses import masked_cross_entropy, mean_cross_entropy
from cxrgate.runtime import ranks

FOREGROUND_IOU = 0.5
FOREGROUND_SHARE = 0.25


@dataclass(frozen=True)
class SampledRegions:
    """As many regions for each film. Those that only fill a place have no known label."""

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
    boxes = misplacement(
        offsets, sampled.regions, sampled.boxes, on_lesion, weights=OFFSET_WEIGHTS[::2], beta=1
    )
    return {
        "classification": masked_cross_entropy(logits, sampled.labels) / regions,
        "boxes": boxes / regions,
    }
