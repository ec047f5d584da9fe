"""What training and inference ask of a network, whichever its architecture."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from cxrgate.errors import InputError
from cxrgate.models.cleaning import Cleaner
from cxrgate.models.recipe import Recipe
from cxrgate.models.settings import NetworkSettings


class MissingEngineError(InputError):
    """The library that a network's config names is not installed."""


@dataclass
class Target:
    """The truth about one film. Boxes are corners in pixels of the network's input."""

    labels: Tensor  # (findings,): 1, 0, or NaN for unknown
    boxes: Tensor  # (boxes, 4)
    box_findings: Tensor  # (boxes,): indices into `labels`
    seed: int = 0  # of whatever is drawn for this film in this step

    @property
    def unboxed_positives(self) -> Tensor:
        """Mark the findings that are on this film, at a place that nobody recorded."""
        return (self.labels == 1).index_fill(0, self.box_findings, False)


@dataclass(frozen=True)
class Detections:
    """The marks on one film, in pixels of the network's input."""

    boxes: Tensor
    findings: Tensor
    scores: Tensor


@dataclass(frozen=True)
class NetworkOutput:
    """A network's output for a batch."""

    scores: Tensor  # (films, findings)
    detections: list[Detections] | None = None
    heat_maps: Tensor | None = None  # (films, findings, rows, columns) in [0, 1]


class Network(nn.Module, ABC):
    """The base of every trainable network. It takes uint8 films of shape (films, 1, size, size).

    Callers pass films through `clean` first, since in training augmentation comes between.
    """

    def __init__(self, config: NetworkSettings) -> None:
        super().__init__()
        self.config = config
        self.clean = Cleaner(config.cleaned_of, config.size)
        self._norms_are_frozen = False

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def prepare(self, recipe: Recipe, prevalences: Tensor) -> None:
        """Apply the recipe's settings for the network itself, before the first step."""
        self._norms_are_frozen = recipe.freeze_norms

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.modules() if self._norms_are_frozen else ():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self

    def new_layers(self) -> list[nn.Module]:
        """List the layers that a recipe's `head_learning_rate` applies to."""
        return []

    @abstractmethod
    def losses(self, films: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        """Name each loss on a batch. Training lowers their sum."""

    @abstractmethod
    def read(self, films: Tensor, *, localise: bool) -> NetworkOutput:
        """Score the films. Without `localise`, a network may skip or not polish its boxes."""
