"""The classifiers: CheXNet as published, and one that pools its score from a fine map."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

from cxrgate.data.cohort import Cohort
from cxrgate.models.architecture import Architecture, HeatMaps
from cxrgate.models.chexnet.settings import (
    PAPERS_CUT,
    CheXNetSettings,
    ClassifierSettings,
)

if TYPE_CHECKING:
    from cxrgate.models.network import Network


class ClassifierArchitecture(ClassifierSettings, Architecture):
    """A network whose boxes are cut from its heat maps."""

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


class CheXNetArchitecture(CheXNetSettings, ClassifierArchitecture):
    description = "CheXNet, a classifier that learns from one label per film"

    def build(self, findings: int, *, pretrained: bool) -> "Network":
        from cxrgate.models.chexnet.classifier import CheXNet

        return CheXNet(self, findings, pretrained=pretrained)


class FpnArchitecture(ClassifierArchitecture):
    description = "A classifier that pools its score from a map, and learns from labels and boxes"
    heat_map_name = "class map"
    learns_from_boxes = True

    def build(self, findings: int, *, pretrained: bool) -> "Network":
        from cxrgate.models.chexnet.fpn import FpnClassifier

        return FpnClassifier(self, findings, pretrained=pretrained)
