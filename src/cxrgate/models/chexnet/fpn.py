"""A classifier that is a backbone and a class map."""

from torch import Tensor, nn

from cxrgate.models.backbones import Normalise, create_stages
from cxrgate.models.chexnet.gradcam import boxes_from_maps
from cxrgate.models.chexnet.settings import ClassifierSettings
from cxrgate.models.class_map import MAP_STRIDES, ClassMap, map_losses, pooled_logits
from cxrgate.models.layers import start_at_prevalences
from cxrgate.models.network import Network, NetworkOutput, Target
from cxrgate.models.recipe import Recipe


class FpnClassifier(Network):
    config: ClassifierSettings

    def __init__(self, config: ClassifierSettings, findings: int, *, pretrained: bool) -> None:
        super().__init__(config)
        config.check_cuts(findings)
        self.backbone = create_stages(config, MAP_STRIDES, pretrained=pretrained)
        self.normalise = Normalise(self.backbone)
        self.map = ClassMap(self.backbone.feature_info.channels(), findings)

    def prepare(self, recipe: Recipe, prevalences: Tensor) -> None:
        super().prepare(recipe, prevalences)
        start_at_prevalences(self.map.head, prevalences)

    def new_layers(self) -> list[nn.Module]:
        return [self.map]

    def forward(self, films: Tensor) -> Tensor:
        return self.map(self.backbone(self.normalise(films)))

    def losses(self, films: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        return map_losses(self(films), targets, self.config.size)

    def read(self, films: Tensor, *, localise: bool) -> NetworkOutput:
        cells = self(films)
        scores = pooled_logits(cells).double().sigmoid()
        if not localise:
            return NetworkOutput(scores)
        # Each cell's part in the film's odds, beside the greatest part.
        maps = (cells - cells.amax(dim=(2, 3), keepdim=True)).exp()
        detections = boxes_from_maps(maps, scores, self.config.size, self.config.cuts)
        return NetworkOutput(scores, detections, maps)
