"""The classifiers' settings. Importing them needs no torch."""

from typing import Annotated, Literal

from pydantic import Field

from cxrgate.errors import InputError
from cxrgate.models.settings import NetworkSettings

PAPERS_CUT = 0.6
Cut = Annotated[float, Field(gt=0, lt=1)]
"""The share of a heat map's peak at which a box is drawn around it."""


class ClassifierSettings(NetworkSettings):
    backbone: str
    box_cut: Cut | list[Cut] | Literal["tuned"] = PAPERS_CUT
    """Where the map is cut into boxes: a share of its peak, one for each finding, or `tuned`."""

    @property
    def cuts(self) -> float | list[float]:
        return PAPERS_CUT if self.box_cut == "tuned" else self.box_cut

    def check_cuts(self, findings: int) -> None:
        if isinstance(self.box_cut, list) and len(self.box_cut) != findings:
            raise InputError(
                f"box_cut has {len(self.box_cut)} cuts for {findings} findings.\n"
                'Give one for each, one for all, or "tuned".'
            )


class CheXNetSettings(ClassifierSettings):
    map_stride: Literal[8, 16] | None = None
    """Pixels to a cell of the Grad-CAM map, where the backbone's own 32 is too coarse."""
