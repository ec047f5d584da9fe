"""CheXNet: a backbone, average pooling, and a sigmoid per finding."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from cxrgate.data.settings import Section
from cxrgate.data.tables import Cohort
from cxrgate.models.architecture import Architecture, HeatMaps
from cxrgate.models.recipe import Recipe

if TYPE_CHECKING:
    from cxrgate.models.network import Network

PAPERS_CUT = 0.6
Cut = Annotated[float, Field(gt=0, lt=1)]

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
    map_stride: Literal[8, 16] | None = None
    """Pixels to a cell of the Grad-CAM map, where the backbone's own 32 is too coarse."""
    box_cut: Cut | list[Cut] | Literal["tuned"] = PAPERS_CUT
    """A bundle holds what "tuned" came to, as a cut for each finding."""

    @property
    def cuts(self) -> float | list[float]:
        return PAPERS_CUT if self.box_cut == "tuned" else self.box_cut

    def tuned_on(
        self, validation: Cohort, findings: Sequence[str], heat_maps: Callable[[Cohort], HeatMaps]
    ) -> Self:
        if self.box_cut != "tuned":
            return self
        from cxrgate.models.chexnet.gradcam import tune_cuts

        cuts = [PAPERS_CUT] * len(findings)
        if not validation.boxes.empty:
            boxed = validation.subset(validation.boxes["image_id"])
            cuts = tune_cuts(boxed, heat_maps(boxed), findings, self.size)
        return self.model_copy(update={"box_cut": cuts})

    def build(self, findings: int, *, pretrained: bool) -> "Network":
        from cxrgate.models.chexnet.classifier import CheXNet

        return CheXNet(self, findings, pretrained=pretrained)
