"""CheXDet's heads from detectron2. No other module imports it."""

import torch
from detectron2.layers import ShapeSpec
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.poolers import ROIPooler
from detectron2.modeling.proposal_generator.rpn import RPN, StandardRPNHead
from detectron2.modeling.roi_heads import FastRCNNConvFCHead
from detectron2.structures import Boxes, ImageList, Instances
from detectron2.utils.events import EventStorage
from torch import Tensor, nn

from cxrgate.models.chexdet import CheXDetArchitecture, engine
from cxrgate.models.chexdet.engine import BACKGROUND, IGNORED, LEVELS, POOLED_SIDE, STRIDES
from cxrgate.models.network import Target
from cxrgate.runtime.hardware import seeded


class Detectron2Engine(nn.Module):
    def __init__(self, config: CheXDetArchitecture) -> None:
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

    def propose(
        self, pyramid: list[Tensor], targets: list[Target] | None = None
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        # The proposer reads only the films' sizes, and insists on somewhere to log to.
        films = ImageList(torch.empty(0), [self.film_shape] * len(pyramid[0]))
        truth = targets and [_FilmTruth(self.film_shape, target) for target in targets]
        with EventStorage():
            proposals, losses = self.proposer(films, dict(zip(LEVELS, pyramid, strict=True)), truth)
        names = {"loss_rpn_cls": "objectness", "loss_rpn_loc": "proposal_boxes"}
        return (
            [film.proposal_boxes.tensor for film in proposals],
            {names[name]: loss for name, loss in losses.items()},
        )

    def describe(self, pyramid: list[Tensor], regions: list[Tensor]) -> Tensor:
        return self.box_head(self.pooler(pyramid, [Boxes(boxes) for boxes in regions]))

    def encode(self, regions: Tensor, boxes: Tensor) -> Tensor:
        return self.offsets.get_deltas(regions, boxes)

    def decode(self, regions: Tensor, offsets: Tensor) -> Tensor:
        return self.offsets.apply_deltas(offsets, regions)


class _FilmTruth(Instances):
    def __init__(self, film_shape: tuple[int, int], target: Target) -> None:
        super().__init__(film_shape, gt_boxes=Boxes(target.boxes))
        # Instances takes any name without an underscore for a field with one value per box.
        self._target = target


class _CautiousRPN(RPN):
    def label_and_sample_anchors(
        self, anchors: list[Boxes], gt_instances: list[_FilmTruth]
    ) -> tuple[list[Tensor], list[Tensor]]:
        labels, boxes = [], []
        for film in gt_instances:
            with seeded(film._target.seed, anchors[0].device):
                (own_labels,), (own_boxes,) = super().label_and_sample_anchors(anchors, [film])
            if film._target.unboxed_positives.any():
                own_labels[own_labels == BACKGROUND] = IGNORED
            labels.append(own_labels)
            boxes.append(own_boxes)
        return labels, boxes


def _proposer(config: CheXDetArchitecture) -> RPN:
    sides, aspects = engine.anchor_shapes(config)
    anchors = DefaultAnchorGenerator(sizes=sides, aspect_ratios=aspects, strides=STRIDES)
    return _CautiousRPN(
        in_features=LEVELS,
        head=StandardRPNHead(
            in_channels=config.pyramid_channels, num_anchors=anchors.num_anchors[0]
        ),
        anchor_generator=anchors,
        anchor_matcher=Matcher(
            [engine.BACKGROUND_IOU, config.anchor_iou],
            [BACKGROUND, IGNORED, 1],
            allow_low_quality_matches=True,
        ),
        box2box_transform=Box2BoxTransform(weights=(1, 1, 1, 1)),
        batch_size_per_image=config.sampled_anchors,
        positive_fraction=0.5,
        pre_nms_topk=(4 * config.proposals,) * 2,
        post_nms_topk=(config.proposals,) * 2,
        smooth_l1_beta=engine.PROPOSAL_LOSS_BETA,
    )
