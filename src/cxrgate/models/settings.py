"""The settings that every kind of model has, and those that every trained network has.

Code that must treat kinds of model differently asks these attributes, and not a model's class.
Importing this module needs no torch.
"""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from cxrgate.data.settings import Section
from cxrgate.models.recipe import Nuisance

LOCAL_DIR = "local-dir:"
CLEANING = {
    "surround": "the outer tenth and the upper corners are painted over",
    "stripes": "stripes that cross it are evened out",
    "objects": "thin or metal-bright things are painted over",
    "texture": "its sharpness is standardised",
    "shading": "its shading from side to side is weakened",
    "tone": "its brightness and contrast are standardised",
}


class ModelSettings(Section):
    """What a model is, whether a study trains it or imports it."""

    description: ClassVar[str]
    """What it is, in a phrase for the dossier."""
    is_trained: ClassVar[bool]
    """Whether the study trains it."""
    can_run: ClassVar[bool]
    """Whether cxrgate can score films with it. If not, only its scores are known."""
    is_code: ClassVar[bool] = False
    """Whether opening it runs its maker's code. Such a bundle is never opened unasked."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """The packages that a server needs for it, besides cxrgate's own."""
    heat_map_name: ClassVar[str] = "heat map"
    """What its heat maps are called in a caption."""

    architecture: str
    """`chexnet`, `fpn`, `chexdet`, `scores`, `onnx`, `python`, or one of your own."""

    @property
    def can_be_served(self) -> bool:
        """Whether its bundle alone scores new films, with no code of its maker's."""
        return self.can_run and not self.is_code

    @property
    def input_description(self) -> str:
        """What it reads, in a sentence for the dossier."""
        return "Not known to cxrgate."


class BackboneDefinition(Section):
    """A copy of what a backbone's folder or hub page says of it, so that a bundle needs neither."""

    architecture: str
    model_args: dict[str, Any]
    mean: list[float]
    std: list[float]


class NetworkSettings(ModelSettings):
    """The settings that every trained network has."""

    is_trained = True
    can_run = True
    heat_map_name = "Grad-CAM"

    backbone: str | None = None
    """A convolutional timm model, or `local-dir:FOLDER` for one saved in the hub's layout."""
    size: int = Field(ge=64, le=2048, multiple_of=32)
    """The input's side in pixels, a multiple of 32."""
    prediction_precision: Literal["fp32", "bf16"] = "fp32"
    """For evaluation and serving alike."""
    backbone_definition: BackboneDefinition | None = Field(
        None, exclude_if=lambda definition: not definition
    )
    cleaned_of: list[Nuisance] = Field(default_factory=list, exclude_if=lambda kinds: not kinds)
    """What `recipe.repair.nuisances` came to. Training sets it."""

    @property
    def input_description(self) -> str:
        film = f"One frontal chest radiograph, resized to {self.size} pixels square."
        steps = "; ".join(CLEANING[kind] for kind in self.cleaned_of)
        return f"{film} Before it is read, {steps}." if steps else film

    def within(self, folder: Path) -> Self:
        """Return a copy in which a backbone's relative folder starts from `folder`."""
        if (backbone_folder := self._backbone_folder(folder)) is None:
            return self
        return self.model_copy(update={"backbone": f"{LOCAL_DIR}{backbone_folder}"})

    def files_read(self, folder: Path) -> list[Path]:
        backbone_folder = self._backbone_folder(folder)
        return (
            sorted(filter(Path.is_file, backbone_folder.glob("[!.]*"))) if backbone_folder else []
        )

    def _backbone_folder(self, folder: Path) -> Path | None:
        name = self.backbone or ""
        return folder / name[len(LOCAL_DIR) :] if name.lower().startswith(LOCAL_DIR) else None
