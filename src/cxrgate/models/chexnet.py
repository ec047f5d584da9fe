"""CheXNet: a backbone, average pooling, and a sigmoid per finding."""

import torch
from torch import Tensor, nn

from cxrgate.config.models import NetworkConfig
from cxrgate.models.gradcam import boxes_from_maps, grad_cam
from cxrgate.models.losses import masked_cross_entropy
from cxrgate.models.network import Network, Normalise, Reading, Target, create_backbone


class CheXNet(Network):
    def __init__(self, config: NetworkConfig, findings: int, *, pretrained: bool) -> None:
        super().__init__()
        self.backbone = create_backbone(config.backbone, pretrained=pretrained, num_classes=0)
        self.normalise = Normalise(self.backbone)
        self.head = nn.Linear(self.backbone.num_features, findings)

    def forward(self, films: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and the feature maps that they were pooled from."""
        features = self.backbone.forward_features(self.normalise(films))
        return self.head(features.mean(dim=(2, 3))), features

    def losses(self, films: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        labels = torch.stack([target.labels for target in targets])
        known = (~labels.isnan()).sum().clamp(min=1)
        logits, _ = self(films)
        return {"classification": masked_cross_entropy(logits, labels) / known}

    def read(self, films: Tensor, *, localise: bool) -> Reading:
        logits, features = self(films)
        # In float32, confident films would all tie at exactly 1.
        scores = logits.double().sigmoid()
        if not localise:
            return Reading(scores)
        maps = grad_cam(features, self.head.weight)
        detections = [
            boxes_from_maps(*film, size=films.shape[-1]) for film in zip(maps, scores, strict=True)
        ]
        return Reading(scores, detections, maps)
