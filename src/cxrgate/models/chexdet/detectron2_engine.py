"""CheXDet's heads from detectron2. No other module imports it."""

import torch
from detectron2.layers import ShapeSpec
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.poolers import ROIPooler
from detectron2.modeling.proposal_generator.rpn import RPN, StandardRPNHead
from detectron2.modeling.roi_heads import FastRCNNConvFCHead
from detectron2.structures import Boxes, ImageList
from torch import Tensor, nn

from cxrgate.models.chexdet import engine
from cxrgate.models.chexdet.engine import LEVELS, POOLED_SIDE, STRIDES, ScoredAnchors
from cxrgate.models.chexdet.settings import CheXDetSettings


class Detectron2Engine(nn.Module):
    def __init__(self, config: CheXDetSettings) -> None:
        super().__init__()
        self.film_shape = (config.size, config.size)
        self.proposer = _proposer(config)
        self.pooler = ROIPooler(
            output_size=POOLED_SIDE,
            scales=[1 / stride for stride in STRIDES],
            sampling_ratio=2,
            pooler_type="ROIAlignV2",
            canonical_box_size=engine.CANONICAL_SIDE * config.size,
        )
        self.box_head = FastRCNNConvFCHead(
            ShapeSpec(channels=config.pyramid_channels, height=POOLED_SIDE, width=POOLED_SIDE),
            conv_dims=[],
            fc_dims=[config.head_width] * 2,
        )
        self.offsets = Box2BoxTransform(weights=engine.OFFSET_WEIGHTS)

    def score_anchors(self, pyramid: list[Tensor]) -> ScoredAnchors:
        anchors = Boxes.cat(self.proposer.anchor_generator(pyramid)).tensor
        return ScoredAnchors.of(anchors, *self.proposer.rpn_head(pyramid))

    def propose(self, pyramid: list[Tensor]) -> list[Tensor]:
        # The proposer reads only the films' sizes.
        films = ImageList(torch.empty(0), [self.film_shape] * len(pyramid[0]))
        proposals, _ = self.proposer(films, dict(zip(LEVELS, pyramid, strict=True)))
        return [film.proposal_boxes.tensor for film in proposals]

    def describe(self, pyramid: list[Tensor], regions: list[Tensor]) -> Tensor:
        return self.box_head(self.pooler(pyramid, [Boxes(boxes) for boxes in regions]))

    def decode(self, regions: Tensor, offsets: Tensor) -> Tensor:
        return self.offsets.apply_deltas(offsets, regions)


def _proposer(config: CheXDetSettings) -> RPN:
    sides, aspects = engine.anchor_shapes(config)
    anchors = DefaultAnchorGenerator(sizes=sides, aspect_ratios=aspects, strides=STRIDES)
    return RPN(
        in_features=LEVELS,
        head=StandardRPNHead(
            in_channels=config.pyramid_channels, num_anchors=anchors.num_anchors[0]
        ),
        anchor_generator=anchors,
        box2box_transform=Box2BoxTransform(weights=(1, 1, 1, 1)),
        pre_nms_topk=(engine.CANDIDATES_PER_PROPOSAL * config.proposals,) * 2,
        post_nms_topk=(config.proposals,) * 2,
        nms_thresh=engine.PROPOSAL_NMS_IOU,
        # These serve its own losses, which `proposals.py` replaces.
        anchor_matcher=None,
        batch_size_per_image=0,
        positive_fraction=0,
    )
