"""CheXDet's heads from torchvision's Faster R-CNN, for where detectron2 cannot be installed."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead
from torchvision.ops import MultiScaleRoIAlign

from cxrgate.models.chexdet import CheXDetArchitecture, engine
from cxrgate.models.chexdet.engine import BACKGROUND, IGNORED, LEVELS, POOLED_SIDE
from cxrgate.models.losses import masked_cross_entropy
from cxrgate.models.network import Target
from cxrgate.runtime.hardware import seeded


class TorchvisionEngine(nn.Module):
    def __init__(self, config: CheXDetArchitecture) -> None:
        super().__init__()
        self.film_shape = (config.size, config.size)
        self.proposer = _proposer(config)
        self.pooler = MultiScaleRoIAlign(
            LEVELS,
            POOLED_SIDE,
            sampling_ratio=2,
            canonical_scale=round(engine.CANONICAL_SIDE * config.size),
        )
        self.box_head = TwoMLPHead(config.pyramid_channels * POOLED_SIDE**2, config.head_width)
        self.offsets = BoxCoder(engine.OFFSET_WEIGHTS)

    def propose(
        self, pyramid: list[Tensor], targets: list[Target] | None = None
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        # The proposer reads only the films' sizes.
        films = ImageList(torch.empty(0, *self.film_shape), [self.film_shape] * len(pyramid[0]))
        proposals, losses = self.proposer(films, dict(zip(LEVELS, pyramid, strict=True)), targets)
        names = {"loss_objectness": "objectness", "loss_rpn_box_reg": "proposal_boxes"}
        return proposals, {names[name]: loss for name, loss in losses.items()}

    def describe(self, pyramid: list[Tensor], regions: list[Tensor]) -> Tensor:
        levels = dict(zip(LEVELS, pyramid, strict=True))
        return self.box_head(self.pooler(levels, regions, [self.film_shape] * len(regions)))

    def encode(self, regions: Tensor, boxes: Tensor) -> Tensor:
        return self.offsets.encode_single(boxes, regions)

    def decode(self, regions: Tensor, offsets: Tensor) -> Tensor:
        return self.offsets.decode_single(offsets, regions)


class _CautiousRPN(RegionProposalNetwork):
    def assign_targets_to_anchors(
        self, anchors: list[Tensor], targets: list[Target]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Sample here and not in the loss, since only here is each film's target at hand."""
        labels, boxes = super().assign_targets_to_anchors(
            anchors, [{"boxes": target.boxes} for target in targets]
        )
        for own, target in zip(labels, targets, strict=True):
            with seeded(target.seed, own.device):
                (foreground,), (background,) = self.fg_bg_sampler([own])
            own[(foreground | background) == 0] = IGNORED
            if target.unboxed_positives.any():
                own[own == BACKGROUND] = IGNORED
        return labels, boxes

    def compute_loss(
        self, objectness: Tensor, offsets: Tensor, labels: list[Tensor], wanted: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Divide by a constant, as detectron2 does: a batch may have no anchor to learn from."""
        anchors = self.fg_bg_sampler.batch_size_per_image * len(labels)
        flat = torch.cat(labels)
        misjudgement = masked_cross_entropy(objectness.flatten(), flat.where(flat >= 0, torch.nan))
        misplacement = functional.smooth_l1_loss(
            offsets[flat == 1],
            torch.cat(wanted)[flat == 1],
            beta=engine.PROPOSAL_LOSS_BETA,
            reduction="sum",
        )
        return misjudgement / anchors, misplacement / anchors


def _proposer(config: CheXDetArchitecture) -> RegionProposalNetwork:
    anchors = AnchorGenerator(*engine.anchor_shapes(config))
    return _CautiousRPN(
        anchors,
        RPNHead(config.pyramid_channels, anchors.num_anchors_per_location()[0]),
        fg_iou_thresh=config.anchor_iou,
        bg_iou_thresh=engine.BACKGROUND_IOU,
        batch_size_per_image=config.sampled_anchors,
        positive_fraction=0.5,
        pre_nms_top_n=dict.fromkeys(["training", "testing"], 4 * config.proposals),
        post_nms_top_n=dict.fromkeys(["training", "testing"], config.proposals),
        nms_thresh=0.7,
    )
