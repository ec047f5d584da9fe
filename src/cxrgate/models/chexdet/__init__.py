"""CheXDet: a backbone, a BiFPN, region proposals, and class and box heads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from cxrgate.data.cohort import Cohort
from cxrgate.models.architecture import Architecture
from cxrgate.models.chexdet.settings import CheXDetRecipe, CheXDetSettings, fit_anchors
from cxrgate.models.recipe import Recipe

if TYPE_CHECKING:
    from cxrgate.models.network import Network


class CheXDetArchitecture(CheXDetSettings, Architecture):
    description = "CheXDet, a detector that learns from boxes around lesions"
    selection_metric = "wafroc"
    learns_from_boxes = True
    recipe_type = CheXDetRecipe

    def build(self, findings: int, *, pretrained: bool) -> "Network":
        from cxrgate.models.chexdet.detector import CheXDet

        return CheXDet(self, findings, pretrained=pretrained)

    def check_recipe(self, recipe: Recipe) -> None:
        if self.anchors and _fits_anchors(recipe):
            raise ValueError("anchors are given, so none can be fitted. Remove recipe.fit_anchors.")
        if self.average_flips and not recipe.augmentation.flip:
            raise ValueError("it is never trained on mirror images. Remove average_flips.")

    def fitted_to(
        self, training: Cohort, findings: Sequence[str], recipe: Recipe
    ) -> tuple[Self, Recipe]:
        if not _fits_anchors(recipe):
            return self, recipe
        fitted = self.model_copy(update={"anchors": fit_anchors(training, findings)})
        return fitted, recipe.model_copy(update={"fit_anchors": False})


def _fits_anchors(recipe: Recipe) -> bool:
    return isinstance(recipe, CheXDetRecipe) and recipe.fit_anchors
