"""The detector: a backbone, EfficientDet's feature pyramid, and an engine's heads."""

import math
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import batched_nms, box_iou, clip_boxes_to_image, remove_small_boxes

from cxrgate.models.backbones import Normalise, create_stages
from cxrgate.models.chexdet.engine import STRIDES, Engine
from cxrgate.models.chexdet.losses import (
    BatchTruth,
    bag_loss,
    best_proposals,
    proposal_losses,
    region_losses,
    sample_regions,
)
from cxrgate.models.chexdet.settings import SAME_BOX_IOU, CheXDetRecipe, CheXDetSettings
from cxrgate.models.class_map import ClassMap, map_losses, pooled_logits
from cxrgate.models.layers import group_norm, projections, start_at_prevalences
from cxrgate.models.network import (
    Detections,
    MissingEngineError,
    Network,
    NetworkOutput,
    Target,
)
from cxrgate.models.recipe import Recipe


class BiFPN(nn.Module):
    """Mix feature maps, finest first and each half the size of the last, into a pyramid."""

    def __init__(self, in_channels: Sequence[int], channels: int, layers: int) -> None:
        super().__init__()
        self.projections = projections(in_channels, channels)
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
            group_norm(channels),
        )

    def forward(self, *inputs: Tensor) -> Tensor:
        weights = self.weights.relu()
        shares = weights / (weights.sum() + 1e-4)
        fused = shares[0] * inputs[0]
        for share, level in zip(shares[1:], inputs[1:], strict=True):
            fused = fused + share * level
        return self.convolve(fused)


MAX_DETECTIONS = 100
INITIAL_PROBABILITY = 0.02


class Features(NamedTuple):
    """What the heads read of a batch. It is float32: in bfloat16, scores tie and boxes jump."""

    pyramid: list[Tensor]
    whole_films: Tensor
    """Each film's deepest features, averaged."""
    cells: Tensor | None
    """The class map's logits."""


class CheXDet(Network):
    config: CheXDetSettings

    def __init__(self, config: CheXDetSettings, findings: int, *, pretrained: bool) -> None:
        super().__init__(config)
        self.image_label_weight = 0.0
        self.backbone = create_stages(config, STRIDES, pretrained=pretrained)
        self.normalise = Normalise(self.backbone)
        self.pyramid = BiFPN(
            self.backbone.feature_info.channels(), config.pyramid_channels, config.pyramid_layers
        )
        self.engine = _create_engine(config)
        self.classify = nn.Linear(config.head_width, findings)
        self.refine = nn.Linear(config.head_width, 4)
        # Start as a detector that expects background and leaves regions where they are.
        nn.init.normal_(self.classify.weight, std=0.01)
        nn.init.constant_(self.classify.bias, -math.log(1 / INITIAL_PROBABILITY - 1))
        nn.init.normal_(self.refine.weight, std=0.001)
        nn.init.zeros_(self.refine.bias)
        if config.class_map:
            self.map = ClassMap(self.backbone.feature_info.channels()[1:], findings)
        if config.film_context:
            self.context = nn.Linear(self.backbone.feature_info.channels()[-1], findings)

    def prepare(self, recipe: Recipe, prevalences: Tensor) -> None:
        super().prepare(recipe, prevalences)
        recipe = cast(CheXDetRecipe, recipe)
        self.image_label_weight = recipe.image_label_weight
        if self.config.class_map:
            start_at_prevalences(self.map.head, prevalences)
        if recipe.freeze_stem:
            for parameter in self._stem():
                parameter.requires_grad_(False)

    def new_layers(self) -> list[nn.Module]:
        heads = [self.pyramid, cast(nn.Module, self.engine), self.classify, self.refine]
        return [*heads, self.map] if self.config.class_map else heads

    def _stem(self) -> list[Tensor]:
        """Find the parameters that the finest features depend on, however timm names them."""
        weights = list(self.backbone.parameters())
        finest, *_ = self.backbone.eval()(torch.zeros(1, 1, STRIDES[-1], STRIDES[-1]))
        gradients = torch.autograd.grad(finest.sum(), weights, allow_unused=True)
        return [tensor for tensor, used in zip(weights, gradients, strict=True) if used is not None]

    def forward(self, films: Tensor) -> Features:
        stages = self.backbone(self.normalise(films))
        return Features(
            [level.float() for level in self.pyramid(stages)],
            stages[-1].float().mean((2, 3)),
            self.map(stages[1:]) if self.config.class_map else None,
        )

    def _read_regions(self, seen: Features, regions: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Give (regions, findings) logits for each film, and all the regions' features."""
        features = self.engine.describe(seen.pyramid, regions)
        logits = list(self.classify(features).split([len(film) for film in regions]))
        if self.config.film_context:
            logits = list(map(torch.add, logits, self.context(seen.whole_films)))
        if seen.cells is not None:
            logits = list(map(torch.add, logits, map(self._at_centres, seen.cells, regions)))
        return logits, features

    def _at_centres(self, cells: Tensor, regions: Tensor) -> Tensor:
        """Read one film's class map at each region's centre, as (regions, findings)."""
        centres = (regions[:, :2] + regions[:, 2:]) / self.config.size - 1
        read = functional.grid_sample(
            cells[None], centres[None, None], padding_mode="border", align_corners=False
        )
        return read[0, :, 0].T

    def losses(self, films: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        seen, truth = self(films), BatchTruth.of(targets)
        with torch.autocast(films.device.type, enabled=False):
            scored = self.engine.score_anchors(seen.pyramid)
            losses = proposal_losses(scored, truth, self.config)
            proposals = best_proposals(scored, self.config)
            sampled = sample_regions(proposals, truth, self.config.sampled_regions)
            each_film, features = self._read_regions(seen, list(sampled.regions))
            logits = torch.stack(each_film)
            offsets = self.refine(features.unflatten(0, logits.shape[:2]))
            losses |= region_losses(logits, offsets, sampled)
        if weight := self.image_label_weight:
            losses["image_labels"] = weight * bag_loss(logits, sampled.filled, truth.labels)
        if seen.cells is not None:
            losses |= map_losses(seen.cells, targets, self.config.size)
        return losses

    def read(self, films: Tensor, *, localise: bool) -> NetworkOutput:
        """Score a film by its class map or else by its top box, which is 0 where it has none."""
        seen = self(films)
        mirrored = self(films.flip(-1)) if localise and self.config.average_flips else None
        with torch.autocast(films.device.type, enabled=False):
            proposals = self.engine.propose(seen.pyramid)
            counts = [len(regions) for regions in proposals]
            boxes, logits = self._refined(seen, proposals)
            # Before any polish, so that a film has the same score with `localise` and without.
            if seen.cells is None:
                scores = torch.stack(list(map(_top_scores, *_by_film(boxes, logits, counts))))
            else:
                scores = pooled_logits(seen.cells).double().sigmoid()
            if mirrored is not None:
                other_boxes, other_logits = self._refined(mirrored, [*map(self._flip, proposals)])
                boxes, logits = (boxes + self._flip(other_boxes)) / 2, (logits + other_logits) / 2

        candidates = _by_film(boxes, logits, counts)
        most_overlap = self.config.suppression_iou if localise else SAME_BOX_IOU
        detections = list(map(partial(_keep_best, most_overlap=most_overlap), *candidates))
        if localise:
            detections = list(map(vote_on_boxes, detections, *candidates))
        return NetworkOutput(scores, detections)

    def _refined(self, seen: Features, proposals: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Give the box and the logits that each proposal comes to, for all films together."""
        logits, features = self._read_regions(seen, proposals)
        boxes = self.engine.decode(torch.cat(proposals), self.refine(features))
        return clip_boxes_to_image(boxes, (self.config.size,) * 2), torch.cat(logits)

    def _flip(self, boxes: Tensor) -> Tensor:
        left, top, right, bottom = boxes.unbind(dim=1)
        return torch.stack([self.config.size - right, top, self.config.size - left, bottom], dim=1)


def _create_engine(config: CheXDetSettings) -> Engine:
    """Build the engine that is named. There is no fallback, since the engines' weights differ."""
    if config.engine == "torchvision":
        from cxrgate.models.chexdet.torchvision_engine import TorchvisionEngine

        return TorchvisionEngine(config)
    if find_spec("detectron2") is None:
        raise MissingEngineError(
            "this detector's engine is detectron2, which is not installed.\n"
            "Install it from conda-forge, or train the model with `engine: torchvision`."
        )
    from cxrgate.models.chexdet.detectron2_engine import Detectron2Engine

    return Detectron2Engine(config)


def _by_film(
    boxes: Tensor, logits: Tensor, counts: list[int]
) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    """Give each film's boxes, and each film's probabilities."""
    return boxes.split(counts), [film.double().sigmoid() for film in logits.split(counts)]


def _top_scores(boxes: Tensor, probabilities: Tensor) -> Tensor:
    usable = probabilities[remove_small_boxes(boxes, min_size=1)]
    return functional.pad(usable, (0, 0, 0, 1)).amax(dim=0)


def _keep_best(boxes: Tensor, probabilities: Tensor, *, most_overlap: float) -> Detections:
    """Suppress overlaps within each finding. There is no score cut: it would truncate FROC."""
    usable = remove_small_boxes(boxes, min_size=1)
    boxes, probabilities = boxes[usable], probabilities[usable]
    regions, findings = torch.ones_like(probabilities).nonzero(as_tuple=True)
    scores = probabilities.flatten()
    kept = batched_nms(boxes[regions].double(), scores, findings, most_overlap)
    if len(kept) > MAX_DETECTIONS:
        # Each finding keeps its top box, so that a common one cannot crowd a rare one down to 0.
        is_top = (probabilities == probabilities.amax(dim=0)).flatten()
        kept = kept[(scores + is_top)[kept].topk(MAX_DETECTIONS).indices]
    return Detections(boxes[regions[kept]], findings[kept], scores[kept])


def vote_on_boxes(kept: Detections, boxes: Tensor, probabilities: Tensor) -> Detections:
    """Move each kept box to the score-weighted mean of the candidates that overlap it.

    This is box voting (Gidaris and Komodakis 2015). Scores stay as they are.
    """
    votes = probabilities.T[kept.findings].clamp(min=torch.finfo(torch.float32).tiny)
    votes = votes * (box_iou(kept.boxes, boxes) >= SAME_BOX_IOU)
    voted = votes @ boxes.double() / votes.sum(dim=1, keepdim=True)
    return Detections(voted.float(), kept.findings, kept.scores)
