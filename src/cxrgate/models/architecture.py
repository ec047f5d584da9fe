"""The extension point for a family of networks. Reading its settings needs no torch."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationInfo

from cxrgate.data.settings import Section
from cxrgate.data.tables import Cohort
from cxrgate.errors import suggest
from cxrgate.models.ready_made import ReadyMade
from cxrgate.models.recipe import Recipe

if TYPE_CHECKING:
    from cxrgate.models.network import Network

ENTRY_POINT_GROUP = "cxrgate.architectures"
LOCAL_DIR = "local-dir:"

type HeatMaps = NDArray[np.float16]
"""(films, findings, rows, columns), in the order of the images table."""


class BackboneDefinition(Section):
    """What a backbone's folder or hub page says of it, so that a bundle needs neither."""

    architecture: str
    model_args: dict[str, Any]
    mean: list[float]
    std: list[float]


class Architecture(Section):
    """A family of networks. Its fields are its settings, and all that rebuilds one for its weights.

    Subclass it, and name the subclass in the entry-point group `cxrgate.architectures`.
    docs/extending.md has a whole example.
    """

    description: ClassVar[str]
    """What it is, in a phrase for the dossier."""
    selection_metric: ClassVar[Literal["auc", "wafroc", "sensitivity_at_1fp"]] = "auc"
    """The validation figure that picks a checkpoint and a tuning trial."""
    learns_from_boxes: ClassVar[bool] = False
    recipe_type: ClassVar[type[Recipe]] = Recipe
    """A subclass may add options of its own under `recipe`."""

    architecture: str
    backbone: str | None = None
    size: int = Field(ge=64, le=2048, multiple_of=32)
    prediction_precision: Literal["fp32", "bf16"] = "fp32"
    backbone_definition: BackboneDefinition | None = Field(None, exclude_if=lambda one: not one)

    @abstractmethod
    def build(self, findings: int, *, pretrained: bool) -> "Network":
        """Make a network with this many outputs. A bundle is rebuilt without `pretrained`."""

    def check_recipe(self, recipe: Recipe) -> None:
        """Raise ValueError if a recipe contradicts these settings."""

    def fitted_to(
        self, training: Cohort, findings: Sequence[str], recipe: Recipe
    ) -> tuple[Self, Recipe]:
        """Settle any setting that follows from the training films, so that the bundle has it."""
        return self, recipe

    def tuned_on(
        self, validation: Cohort, findings: Sequence[str], heat_maps: Callable[[Cohort], HeatMaps]
    ) -> Self:
        """Settle any setting that follows from the trained network's maps of validation films."""
        return self

    def within(self, folder: Path) -> Self:
        """Take a backbone's relative folder to start from this one."""
        if (own := self._backbone_folder(folder)) is None:
            return self
        return self.model_copy(update={"backbone": f"{LOCAL_DIR}{own}"})

    def files_read(self, folder: Path) -> list[Path]:
        own = self._backbone_folder(folder)
        return sorted(filter(Path.is_file, own.glob("[!.]*"))) if own else []

    def _backbone_folder(self, folder: Path) -> Path | None:
        name = self.backbone or ""
        return folder / name[len(LOCAL_DIR) :] if name.lower().startswith(LOCAL_DIR) else None


@cache
def find_architecture(name: str) -> type[Architecture | ReadyMade]:
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        known = suggest(name, sorted(installed.names))
        raise ValueError(f'"{name}" is not an installed architecture. {known}')
    return installed[name].load()


def architecture_of(settings: dict[str, Any]) -> type[Architecture | ReadyMade]:
    if "architecture" not in settings:
        raise ValueError('"architecture" is missing. Add it.')
    return find_architecture(str(settings["architecture"]))


def _as_its_architecture(given: Any) -> Any:
    return architecture_of(given).model_validate(given) if isinstance(given, dict) else given


def _as_its_recipe(given: Any, info: ValidationInfo) -> Any:
    network = info.data.get("network")
    return network.recipe_type.model_validate(given) if network else given


AnyArchitecture = Annotated[SerializeAsAny[Architecture], BeforeValidator(_as_its_architecture)]
AnyReadyMade = Annotated[SerializeAsAny[ReadyMade], BeforeValidator(_as_its_architecture)]
AnyRecipe = Annotated[SerializeAsAny[Recipe], BeforeValidator(_as_its_recipe)]
"""For a field that follows one named `network`."""
