"""CheXDet's heads from torchvision's Faster R-CNN, for where detectron2 cannot be installed."""

import torch
from torch import Tensor, nn
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead
from torchvision.ops import MultiScaleRoIAlign

from cxrgate.models.chexdet import engine
from cxrgate.models.chexdet.engine import LEVELS, POOLED_SIDE, ScoredAnchors
from cxrgate.models.chexdet.settings import CheXDetSettings


class TorchvisionEngine(nn.Module):
    def __init__(self, config: CheXDetSettings) -> None:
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

    def score_anchors(self, pyramid: list[Tensor]) -> ScoredAnchors:
        (anchors,) = self.proposer.anchor_generator(self._sizes_of(1), pyramid)
        return ScoredAnchors.of(anchors, *self.proposer.head(pyramid))

    def propose(self, pyramid: list[Tensor]) -> list[Tensor]:
        levels = dict(zip(LEVELS, pyramid, strict=True))
        proposals, _ = self.proposer(self._sizes_of(len(pyramid[0])), levels)
        return proposals

    def _sizes_of(self, films: int) -> ImageList:
        """The proposer reads nothing else of the films."""
        return ImageList(torch.empty(0, *self.film_shape), [self.film_shape] * films)

    def describe(self, pyramid: list[Tensor], regions: list[Tensor]) -> Tensor:
        levels = dict(zip(LEVELS, pyramid, strict=True))
        return self.box_head(self.pooler(levels, regions, [self.film_shape] * len(regions)))

    def decode(self, regions: Tensor, offsets: Tensor) -> Tensor:
        return self.offsets.decode_single(offsets, regions)


def _proposer(config: CheXDetSettings) -> RegionProposalNetwork:
    anchors = AnchorGenerator(*engine.anchor_shapes(config))
    return RegionProposalNetwork(
        anchors,
        RPNHead(config.pyramid_channels, anchors.num_anchors_per_location()[0]),
        pre_nms_top_n={"testing": engine.CANDIDATES_PER_PROPOSAL * config.proposals},
        post_nms_top_n={"testing": config.proposals},
        nms_thresh=engine.PROPOSAL_NMS_IOU,
        # These serve its own losses, which `proposals.py` replaces.
        fg_iou_thresh=0,
        bg_iou_thresh=0,
        batch_size_per_image=0,
        positive_fraction=0,
    )
