"""The detector: a backbone, EfficientDet's feature pyramid, and an engine's heads."""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import batched_nms, box_iou, clip_boxes_to_image, remove_small_boxes

from cxrgate.errors import InputError
from cxrgate.models.backbones import Normalise, create_backbone
from cxrgate.models.chexdet.engine import STRIDES, Engine
from cxrgate.models.chexdet.losses import (
    BatchTruth,
    SampledRegions,
    bag_loss,
    best_proposals,
    film_logits,
    proposal_losses,
    region_losses,
    sample_regions,
)
from cxrgate.models.chexdet.settings import CheXDetRecipe, CheXDetSettings
from cxrgate.models.network import (
    Detections,
    MissingEngineError,
    Network,
    NetworkOutput,
    Target,
)
from cxrgate.models.recipe import Recipe

NORM_GROUPS = 8


class BiFPN(nn.Module):
    """Mix feature maps, finest first and each half the size of the last, into a pyramid."""

    def __init__(self, in_channels: Sequence[int], channels: int, layers: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, channels, 1, bias=False), _norm(channels))
            for width in in_channels
        )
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
            _norm(channels),
        )

    def forward(self, *inputs: Tensor) -> Tensor:
        weights = self.weights.relu()
        shares = weights / (weights.sum() + 1e-4)
        fused = shares[0] * inputs[0]
        for share, level in zip(shares[1:], inputs[1:], strict=True):
            fused = fused + share * level
        return self.convolve(fused)


def _norm(channels: int) -> nn.Module:
    # Detectors train on a few films at a time, too few for batch statistics.
    return nn.GroupNorm(NORM_GROUPS, channels)


MAX_DETECTIONS = 100
SUPPRESSION_IOU = 0.5
INITIAL_PROBABILITY = 0.02


class CheXDet(Network):
    config: CheXDetSettings

    def __init__(self, config: CheXDetSettings, findings: int, *, pretrained: bool) -> None:
        super().__init__(config)
        self.image_label_weight = 0.0
        self.backbone = create_backbone(
            config, pretrained=pretrained, features_only=True, out_indices=(-4, -3, -2, -1)
        )
        if tuple(self.backbone.feature_info.reduction()) != STRIDES:
            raise InputError(
                f'The backbone "{config.backbone}" does not end in strides {STRIDES}, '
                "which chexdet needs. Choose an EfficientNet or a ResNet, for example."
            )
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
        if config.film_context:
            self.context = nn.Linear(self.backbone.feature_info.channels()[-1], findings)

    def prepare(self, recipe: Recipe, prevalences: Tensor) -> None:
        super().prepare(recipe, prevalences)
        recipe = cast(CheXDetRecipe, recipe)
        self.image_label_weight = recipe.image_label_weight
        if recipe.freeze_stem:
            for parameter in self._stem():
                parameter.requires_grad_(False)

    def new_layers(self) -> list[nn.Module]:
        return [self.pyramid, cast(nn.Module, self.engine), self.classify, self.refine]

    def _stem(self) -> list[Tensor]:
        """Find the parameters that the finest features depend on, however timm names them."""
        weights = list(self.backbone.parameters())
        finest, *_ = self.backbone.eval()(torch.zeros(1, 1, STRIDES[-1], STRIDES[-1]))
        gradients = torch.autograd.grad(finest.sum(), weights, allow_unused=True)
        return [tensor for tensor, used in zip(weights, gradients, strict=True) if used is not None]

    def forward(self, films: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the pyramid, and each film's deepest features as a whole.

        They are float32: in bfloat16 the heads' scores tie and their boxes jump.
        """
        stages = self.backbone(self.normalise(films))
        return [level.float() for level in self.pyramid(stages)], stages[-1].float().mean((2, 3))

    def _logits(self, features: Tensor, whole_films: Tensor, regions: list[Tensor]) -> list[Tensor]:
        """Give (regions, findings) for each film."""
        logits = self.classify(features).split([len(film) for film in regions])
        if not self.config.film_context:
            return list(logits)
        return [own + shared for own, shared in zip(logits, self.context(whole_films), strict=True)]

    def losses(self, films: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        pyramid, whole_films = self(films)
        return self._learn(pyramid, whole_films, BatchTruth.of(targets))[0]

    def paired_losses(
        self, pairs: Tensor, targets: list[Target]
    ) -> tuple[dict[str, Tensor], Tensor]:
        pyramid, whole_films = self(pairs)
        halves = slice(len(targets)), slice(len(targets), None)
        own, twins = [([level[half] for level in pyramid], whole_films[half]) for half in halves]
        losses, sampled, logits = self._learn(*own, BatchTruth.of(targets))
        # A twin is judged on its film's regions, or the gap would be mostly the luck of the draw.
        with torch.autocast(pairs.device.type, enabled=False):
            twin_logits, _ = self._read_regions(*twins, sampled.regions)
        first, second = (film_logits(side, sampled.filled) for side in (logits, twin_logits))
        return losses, second - first

    def _learn(
        self, pyramid: list[Tensor], whole_films: Tensor, truth: BatchTruth
    ) -> tuple[dict[str, Tensor], SampledRegions, Tensor]:
        """Give the losses, the regions that they were taken on, and those regions' logits."""
        with torch.autocast(whole_films.device.type, enabled=False):
            scored = self.engine.score_anchors(pyramid)
            losses = proposal_losses(scored, truth, self.config)
            proposals = best_proposals(scored, self.config)
            sampled = sample_regions(proposals, truth, self.config.sampled_regions)
            logits, features = self._read_regions(pyramid, whole_films, sampled.regions)
            losses |= region_losses(logits, self.refine(features), sampled)
        if weight := self.image_label_weight:
            losses["image_labels"] = weight * bag_loss(logits, sampled.filled, truth.labels)
        return losses, sampled, logits

    def _read_regions(
        self, pyramid: list[Tensor], whole_films: Tensor, regions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Give the logits and the features of (films, regions, 4) corners."""
        features = self.engine.describe(pyramid, list(regions)).unflatten(0, regions.shape[:2])
        logits = self.classify(features)
        if self.config.film_context:
            logits = logits + self.context(whole_films)[:, None]
        return logits, features

    def read(self, films: Tensor, *, localise: bool) -> NetworkOutput:
        """Score a film by its top box for each finding, or 0 where it has none."""
        pyramid, whole_films = self(films)
        with torch.autocast(films.device.type, enabled=False):
            return self._detect(pyramid, whole_films, localise=localise)

    def _detect(
        self, pyramid: list[Tensor], whole_films: Tensor, *, localise: bool
    ) -> NetworkOutput:
        proposals = self.engine.propose(pyramid)
        features = self.engine.describe(pyramid, proposals)
        boxes = self.engine.decode(torch.cat(proposals), self.refine(features))
        boxes = clip_boxes_to_image(boxes, (self.config.size,) * 2)
        logits = self._logits(features, whole_films, proposals)
        probabilities = [film.double().sigmoid() for film in logits]

        candidates = boxes.split([len(regions) for regions in proposals]), probabilities
        detections = list(map(_keep_best, *candidates))
        if localise:
            detections = list(map(vote_on_boxes, detections, *candidates))
        scores = probabilities[0].new_zeros(len(proposals), self.classify.out_features)
        for film_scores, film in zip(scores, detections, strict=True):
            film_scores.scatter_reduce_(0, film.findings, film.scores, "amax")
        return NetworkOutput(scores, detections)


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


def _keep_best(boxes: Tensor, probabilities: Tensor) -> Detections:
    """Suppress overlaps within each finding. There is no score cut: it would truncate FROC."""
    usable = remove_small_boxes(boxes, min_size=1)
    boxes, probabilities = boxes[usable], probabilities[usable]
    regions, findings = torch.ones_like(probabilities).nonzero(as_tuple=True)
    scores = probabilities.flatten()
    kept = batched_nms(boxes[regions].double(), scores, findings, SUPPRESSION_IOU)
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
    votes = votes * (box_iou(kept.boxes, boxes) >= SUPPRESSION_IOU)
    voted = votes @ boxes.double() / votes.sum(dim=1, keepdim=True)
    return Detections(voted.float(), kept.findings, kept.scores)
