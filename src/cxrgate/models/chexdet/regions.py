"""What the region heads are taught: which regions, with which labels, and at what cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from cxrgate.models.losses import masked_cross_entropy, mean_cross_entropy
from cxrgate.models.network import Target
from cxrgate.runtime import ranks

FOREGROUND_IOU = 0.5
FOREGROUND_SHARE = 0.25


@dataclass(frozen=True)
class SampledRegions:
    """One film's sampled regions. The first `len(boxes)` lie on a lesion, and should move to it."""

    regions: Tensor
    labels: Tensor  # (regions, findings): 1, 0, or NaN for unknown
    boxes: Tensor


def label_regions(regions: Tensor, target: Target) -> Tensor:
    """Label each region for each finding, since one opacity can be two findings.

    Away from its boxes a finding is absent, unless it is unknown on this film or present with
    no box. Then no region is background for it.
    """
    uncertain = target.labels.isnan() | target.unboxed_positives
    labels = torch.where(uncertain, torch.nan, 0.0).repeat(len(regions), 1)
    on_lesion, lesion = (box_iou(regions, target.boxes) >= FOREGROUND_IOU).nonzero(as_tuple=True)
    labels[on_lesion, target.box_findings[lesion]] = 1
    return labels


def sample_regions(proposals: Tensor, target: Target, count: int) -> SampledRegions:
    # The true boxes join in, so that the heads learn before the proposals are any good.
    regions = torch.cat([proposals, target.boxes])
    random = torch.Generator().manual_seed(target.seed)
    regions = regions[torch.randperm(len(regions), generator=random)]
    labels = label_regions(regions, target)
    on_lesion = (labels == 1).any(dim=1)
    foreground = on_lesion.nonzero()[: max(1, int(count * FOREGROUND_SHARE)), 0]
    background = (~on_lesion).nonzero()[: count - len(foreground), 0]

    boxes = target.boxes
    if len(boxes):
        boxes = boxes[box_iou(regions[foreground], boxes).argmax(dim=1)]
    chosen = torch.cat([foreground, background])
    return SampledRegions(regions[chosen], labels[chosen], boxes)


def bag_loss(logits: Sequence[Tensor], targets: Sequence[Target]) -> Tensor:
    """Teach each film's labels to its regions as a whole: multiple-instance learning.

    A film's odds are the sum of its regions' odds. So a negative film lowers every region, the
    worst most, and a positive one raises whichever look most like the finding already.
    """
    film_logits = torch.stack([regions.logsumexp(dim=0) for regions in logits])
    return mean_cross_entropy(film_logits, torch.stack([target.labels for target in targets]))


def region_losses(
    logits: Tensor, labels: Tensor, offsets: Tensor, wanted_offsets: Tensor
) -> dict[str, Tensor]:
    """Average both losses over all regions. Only those on a lesion have offsets to learn."""
    regions = ranks.share_of_total(logits.new_tensor(len(logits)))
    misplacement = functional.smooth_l1_loss(offsets, wanted_offsets, reduction="sum")
    return {
        "classification": masked_cross_entropy(logits, labels) / regions,
        "boxes": misplacement / regions,
    }
