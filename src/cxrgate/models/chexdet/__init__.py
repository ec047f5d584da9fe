"""CheXDet: a backbone, a BiFPN, region proposals, and class and box heads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt

from cxrgate.config.recipe import Recipe
from cxrgate.io.tables import Cohort
from cxrgate.models.architecture import Architecture
from cxrgate.models.chexdet.anchors import Anchors, fit_anchors

if TYPE_CHECKING:
    from cxrgate.models.network import Network


class CheXDetRecipe(Recipe):
    image_label_weight: NonNegativeFloat = 0
    fit_anchors: bool = False
    freeze_stem: bool = False


class CheXDetArchitecture(Architecture):
    description = "CheXDet, a detector that learns from boxes around lesions"
    selection_metric = "wafroc"
    learns_from_boxes = True
    recipe_type = CheXDetRecipe

    backbone: str
    engine: Literal["detectron2", "torchvision"] = "detectron2"
    pyramid_channels: int = Field(default=64, gt=0, multiple_of=8)
    pyramid_layers: PositiveInt = 2
    proposals: PositiveInt = 64
    sampled_regions: int = Field(default=32, ge=2)
    head_width: PositiveInt = 256
    anchors: Anchors | None = None
    sampled_anchors: int = Field(default=64, ge=2)
    anchor_iou: float = Field(default=0.7, gt=0.3, lt=1)
    film_context: bool = False

    def build(self, findings: int, *, pretrained: bool) -> "Network":
        from cxrgate.models.chexdet.detector import CheXDet

        return CheXDet(self, findings, pretrained=pretrained)

    def check_recipe(self, recipe: Recipe) -> None:
        if self.anchors and _fits_anchors(recipe):
            raise ValueError("anchors are given, so none can be fitted. Remove recipe.fit_anchors.")

    def fitted_to(
        self, training: Cohort, findings: Sequence[str], recipe: Recipe
    ) -> tuple[Self, Recipe]:
        if not _fits_anchors(recipe):
            return self, recipe
        fitted = self.model_copy(update={"anchors": fit_anchors(training, findings)})
        return fitted, recipe.model_copy(update={"fit_anchors": False})


def _fits_anchors(recipe: Recipe) -> bool:
    return isinstance(recipe, CheXDetRecipe) and recipe.fit_anchors
