"""The extension point for a family of networks. Reading its settings needs no torch."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, SerializeAsAny

from cxrgate.data.cohort import Cohort
from cxrgate.errors import suggest
from cxrgate.models.ready_made import ReadyMade
from cxrgate.models.recipe import Recipe
from cxrgate.models.settings import NetworkSettings

if TYPE_CHECKING:
    from cxrgate.models.network import Network

ENTRY_POINT_GROUP = "cxrgate.architectures"

type HeatMaps = NDArray[np.float16]
"""(films, findings, rows, columns), in the order of the images table."""


class Architecture(NetworkSettings):
    """A family of networks. Its fields are its settings, which suffice to rebuild a network.

    Subclass it, and name the subclass in the entry-point group `cxrgate.architectures`.
    docs/extending.md has a whole example.
    """

    selection_metric: ClassVar[Literal["auc", "wafroc", "sensitivity_at_1fp"]] = "auc"
    """The validation figure that picks a checkpoint and a tuning trial."""
    learns_from_boxes: ClassVar[bool] = False
    recipe_type: ClassVar[type[Recipe]] = Recipe
    """A subclass may add options of its own under `recipe`."""

    @abstractmethod
    def build(self, findings: int, *, pretrained: bool) -> "Network":
        """Make a network with this many outputs. A bundle is rebuilt without `pretrained`."""

    def check_recipe(self, recipe: Recipe) -> None:
        """Raise ValueError if a recipe contradicts these settings."""

    def fitted_to(
        self, training: Cohort, findings: Sequence[str], recipe: Recipe
    ) -> tuple[Self, Recipe]:
        """Return the settings and the recipe, with whatever is fitted to the training films."""
        return self, recipe

    def tuned_on(
        self, validation: Cohort, findings: Sequence[str], heat_maps: Callable[[Cohort], HeatMaps]
    ) -> Self:
        """Return the settings, with whatever is tuned on the network's maps of validation films."""
        return self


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


AnyArchitecture = Annotated[SerializeAsAny[Architecture], BeforeValidator(_as_its_architecture)]
AnySettings = Annotated[
    SerializeAsAny[Architecture | ReadyMade], BeforeValidator(_as_its_architecture)
]
