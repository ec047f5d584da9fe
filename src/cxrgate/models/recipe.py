"""How a model is trained and tuned, whichever its architecture."""

import math
from typing import Literal, Self, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from cxrgate.data.settings import Finding, Section, Share

Schedule = Literal["one_cycle", "cosine_restarts", "steps", "constant"]
Tunable = Literal["learning_rate", "weight_decay"]
Nuisance = Literal["surround", "stripes", "objects", "texture", "shading", "tone"]


class Augmentation(Section):
    flip: bool = True
    rotation_degrees: float = Field(default=0, ge=0, le=45)
    shift: float = Field(default=0, ge=0, le=0.5)
    """As a share, like `zoom` and `intensity`."""
    zoom: float = Field(default=0, ge=0, le=0.5)
    intensity: Share = 0


class Repair(Section):
    """What keeps a network from a shortcut. docs/models.md explains both parts."""

    nuisances: bool | list[Nuisance] = False
    """What the model takes off every film that it reads: `true` for all, or some of
    `[surround, stripes, objects, texture, shading, tone]`. See docs/models.md#repair."""
    balance: list[Finding] = Field(default_factory=list)
    """Columns of the images table that no finding should go with in training."""

    @property
    def kinds(self) -> list[Nuisance]:
        return list(get_args(Nuisance)) if self.nuisances is True else self.nuisances or []


class Optimisation(Section):
    """What any training needs to be told, whether on films or on reports."""

    batch_size: int = Field(default=16, ge=2)
    """Over all processes together."""
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    """SGD has a momentum of 0.9. Gradients are clipped to a norm of 5."""
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.01
    schedule: Schedule = "one_cycle"
    """`cosine_restarts` has five cycles. With `steps`, the rate falls tenfold at 7/12 and at 10/12
    of the run."""
    validations: PositiveInt = 5
    """How often to validate, at even intervals. The best checkpoint is kept."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is `bf16` where the hardware has it natively."""
    weight_averaging: float = Field(default=0, ge=0, lt=1)


class Recipe(Optimisation):
    epochs: PositiveFloat | None = None
    """The run's length, which may be a fraction."""
    steps: PositiveInt | None = None
    """Its length in batches, in place of `epochs`."""
    head_learning_rate: PositiveFloat | None = None
    """For the layers after the backbone, by default `learning_rate`."""
    augmentation: Augmentation = Augmentation()
    class_balance: Share = 0
    freeze_norms: bool = False
    """Keeps batch normalisation's statistics as they start, for very small batches."""
    repair: Repair = Repair()

    def steps_for(self, films: int) -> int:
        return self.steps or math.ceil((self.epochs or 0) * films / self.batch_size)

    @model_validator(mode="after")
    def _demand_one_length(self) -> Self:
        if (self.epochs is None) == (self.steps is None):
            raise ValueError("a recipe's length is either epochs or steps. Give one of them.")
        return self


class SearchRange(Section):
    """Searched on a logarithmic scale."""

    low: PositiveFloat
    high: PositiveFloat

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low}) must be below high ({self.high}).")
        return self


class Tuning(Section):
    trials: NonNegativeInt
    """With 0, the recipe is trained as written."""
    epochs: PositiveFloat
    """The length of each."""
    validations: PositiveInt = 2
    search: dict[Tunable, SearchRange] = Field(min_length=1)
    """`{low, high}` for `learning_rate`, `weight_decay` or both. The winner's values replace the
    recipe's."""
