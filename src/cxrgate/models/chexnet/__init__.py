"""CheXNet: a backbone, average pooling, and a sigmoid per finding."""

from typing import TYPE_CHECKING, Any

from pydantic import model_validator

from cxrgate.config.recipe import Recipe
from cxrgate.config.section import Section
from cxrgate.models.architecture import Architecture

if TYPE_CHECKING:
    from cxrgate.models.network import Network

# Version 1 bundles hold the detector's settings, whichever their architecture.
DETECTOR_SIZES = frozenset(
    {"engine", "pyramid_channels", "pyramid_layers", "proposals", "sampled_regions", "head_width"}
    | {"sampled_anchors", "anchor_iou"}
)
DETECTOR_FEATURES = frozenset({"anchors", "film_context"})
DETECTOR_TRAINING = frozenset({"fit_anchors", "freeze_stem", "image_label_weight"})


class _WithoutDetectorFeatures(Section):
    @model_validator(mode="before")
    @classmethod
    def _refuse_what_it_cannot_do(cls, given: Any) -> Any:
        for key in sorted(cls.unused_keys - DETECTOR_SIZES) if isinstance(given, dict) else ():
            if given.get(key):
                raise ValueError(f"{key} belongs to chexdet. Remove it.")
        return given


class CheXNetRecipe(_WithoutDetectorFeatures, Recipe):
    unused_keys = DETECTOR_TRAINING


class CheXNetArchitecture(_WithoutDetectorFeatures, Architecture):
    description = "CheXNet, a classifier that learns from one label per film"
    recipe_type = CheXNetRecipe
    unused_keys = DETECTOR_SIZES | DETECTOR_FEATURES

    backbone: str

    def build(self, findings: int, *, pretrained: bool) -> "Network":
        from cxrgate.models.chexnet.classifier import CheXNet

        return CheXNet(self, findings, pretrained=pretrained)
