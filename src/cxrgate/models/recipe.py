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
Nuisance = Literal["surround", "objects", "texture", "tone"]


class Augmentation(Section):
    flip: bool = True
    rotation_degrees: float = Field(default=0, ge=0, le=45)
    shift: float = Field(default=0, ge=0, le=0.5)
    zoom: float = Field(default=0, ge=0, le=0.5)
    intensity: Share = 0


class Repair(Section):
    """What keeps a network from a shortcut. docs/models.md explains both parts."""

    nuisances: bool | list[Nuisance] = False
    """True for every kind."""
    consistency: NonNegativeFloat = 0.03
    """Much more, and a deep network finds it cheapest to give every film the same score."""
    balance: list[Finding] = Field(default_factory=list)
    """Columns of the images table."""

    @property
    def kinds(self) -> list[Nuisance]:
        return list(get_args(Nuisance)) if self.nuisances is True else self.nuisances or []


class Optimisation(Section):
    """What any training needs to be told, whether on films or on reports."""

    batch_size: int = Field(default=16, ge=2)
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.01
    schedule: Schedule = "one_cycle"
    validations: PositiveInt = 5
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    weight_averaging: float = Field(default=0, ge=0, lt=1)


class Recipe(Optimisation):
    epochs: PositiveFloat | None = None
    steps: PositiveInt | None = None
    head_learning_rate: PositiveFloat | None = None
    augmentation: Augmentation = Augmentation()
    class_balance: Share = 0
    freeze_norms: bool = False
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
    epochs: PositiveFloat
    validations: PositiveInt = 2
    search: dict[Tunable, SearchRange] = Field(min_length=1)
