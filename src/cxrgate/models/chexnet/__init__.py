"""CheXNet: a backbone, average pooling, and a sigmoid per finding."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

from cxrgate.data.cohort import Cohort
from cxrgate.models.architecture import Architecture, HeatMaps
from cxrgate.models.chexnet.settings import PAPERS_CUT, CheXNetSettings

if TYPE_CHECKING:
    from cxrgate.models.network import Network


class CheXNetArchitecture(CheXNetSettings, Architecture):
    description = "CheXNet, a classifier that learns from one label per film"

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
