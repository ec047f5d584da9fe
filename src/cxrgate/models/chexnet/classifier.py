"""The classifier's network."""

from typing import Any

import torch
from torch import Tensor, nn

from cxrgate.config.recipe import Recipe
from cxrgate.errors import InputError
from cxrgate.models.backbones import Normalise, create_backbone
from cxrgate.models.chexnet import CheXNetArchitecture
from cxrgate.models.chexnet.densenet import rearrange
from cxrgate.models.chexnet.gradcam import boxes_from_maps, grad_cam
from cxrgate.models.losses import mean_cross_entropy
from cxrgate.models.network import Network, NetworkOutput, Target


class CheXNet(Network):
    config: CheXNetArchitecture

    def __init__(self, config: CheXNetArchitecture, findings: int, *, pretrained: bool) -> None:
        super().__init__(config)
        if isinstance(config.box_cut, list) and len(config.box_cut) != findings:
            raise InputError(
                f"box_cut has {len(config.box_cut)} cuts for {findings} findings.\n"
                'Give one for each, one for all, or "tuned".'
            )
        self.backbone = _backbone(config, pretrained=pretrained)
        rearrange(self.backbone)
        self.normalise = Normalise(self.backbone)
        self.head = nn.Linear(self.backbone.num_features, findings)

    def prepare(self, recipe: Recipe, prevalences: Tensor) -> None:
        super().prepare(recipe, prevalences)
        # From a bias of 0, the weights learn a finding's rarity, and that blanks its Grad-CAM.
        if recipe.class_balance:
            self.head.bias.data.copy_(prevalences.logit(eps=1e-3))

    def new_layers(self) -> list[nn.Module]:
        return [self.head]

    def forward(self, films: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and the feature maps that they were pooled from."""
        features = self.backbone.forward_features(self.normalise(films)).float()
        # In bfloat16 the scores would tie.
        with torch.autocast(films.device.type, enabled=False):
            return self.head(features.mean(dim=(2, 3))), features

    def losses(self, films: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        labels = torch.stack([target.labels for target in targets])
        logits, _ = self(films)
        return {"classification": mean_cross_entropy(logits, labels)}

    def paired_losses(
        self, pairs: Tensor, targets: list[Target]
    ) -> tuple[dict[str, Tensor], Tensor]:
        labels = torch.stack([target.labels for target in targets])
        own, twins = self(pairs)[0].chunk(2)
        return {"classification": mean_cross_entropy(own, labels)}, twins - own

    def read(self, films: Tensor, *, localise: bool) -> NetworkOutput:
        logits, features = self(films)
        # In float32, confident films would all tie at exactly 1.
        scores = logits.double().sigmoid()
        if not localise:
            return NetworkOutput(scores)
        with torch.autocast(films.device.type, enabled=False):
            maps = grad_cam(features, self.head.weight)
            detections = boxes_from_maps(maps, scores, films.shape[-1], self.config.cuts)
        return NetworkOutput(scores, detections, maps)


def _backbone(config: CheXNetArchitecture, *, pretrained: bool) -> Any:
    if config.map_stride is None:
        return create_backbone(config, pretrained=pretrained, num_classes=0)
    try:
        # The last stages dilate where they would have strided, so published weights still fit.
        return create_backbone(
            config, pretrained=pretrained, num_classes=0, output_stride=config.map_stride
        )
    except InputError as error:
        if not isinstance(error.__cause__, TypeError | AssertionError):
            raise
        raise InputError(
            f'The backbone "{config.backbone}" cannot give a finer map.\n'
            "Remove map_stride and raise size, or choose a ResNet or an EfficientNet."
        ) from error
