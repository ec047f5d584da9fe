"""The `models` section."""

import math
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from cxrgate.config.section import Name, Section, Share

Architecture = Literal["chexnet", "chexdet"]
Schedule = Literal["one_cycle", "cosine_restarts", "steps", "constant"]
Tunable = Literal["learning_rate", "weight_decay"]


class AnchorLevel(Section):
    """The anchors of one pyramid level: each side, as a share of the film, at each aspect."""

    sides: tuple[PositiveFloat, PositiveFloat]
    aspects: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.5, 1, 2)


type Anchors = tuple[AnchorLevel, AnchorLevel, AnchorLevel, AnchorLevel]

# From a nodule to a heart.
GENERAL_ANCHORS = tuple(
    AnchorLevel(sides=(side, side * math.sqrt(2))) for side in (0.06, 0.12, 0.24, 0.45)
)


class NetworkConfig(Section):
    """All that is needed to rebuild a network for its weights."""

    architecture: Architecture
    backbone: str
    size: int = Field(ge=64, le=2048, multiple_of=32)
    engine: Literal["detectron2", "torchvision"] = "detectron2"
    pyramid_channels: int = Field(default=64, gt=0, multiple_of=8)
    pyramid_layers: PositiveInt = 2
    proposals: PositiveInt = 64
    sampled_regions: int = Field(default=32, ge=2)
    head_width: PositiveInt = 256
    anchors: Anchors | None = None
    sampled_anchors: int = Field(default=64, ge=2)
    anchor_iou: float = Field(default=0.7, gt=0.3, lt=1)
    film_context: bool = False
    prediction_precision: Literal["fp32", "bf16"] = "fp32"


class Augmentation(Section):
    flip: bool = True
    rotation_degrees: float = Field(default=0, ge=0, le=45)
    shift: float = Field(default=0, ge=0, le=0.5)
    zoom: float = Field(default=0, ge=0, le=0.5)
    intensity: Share = 0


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
    image_label_weight: NonNegativeFloat = 0
    fit_anchors: bool = False
    freeze_stem: bool = False
    freeze_norms: bool = False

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


class ModelConfig(NetworkConfig):
    pretrained: bool = True
    pretrained_on: list[Name] = Field(default_factory=list)
    extra_cohorts: list[Name] = Field(default_factory=list)
    fraction: float = Field(default=1, gt=0, le=1)
    box_fraction: float = Field(default=1, gt=0, le=1)
    recipe: Recipe
    tuning: Tuning | None = None

    @property
    def selection_metric(self) -> str:
        """The validation figure that picks a checkpoint and a tuning trial."""
        return "wafroc" if self.architecture == "chexdet" else "auc"

    @model_validator(mode="after")
    def _demand_the_origin_of_other_weights(self) -> Self:
        # timm's own weights come from photographs. Those from a folder or a hub may not.
        if (
            self.pretrained
            and ":" in self.backbone
            and "pretrained_on" not in self.model_fields_set
        ):
            raise ValueError(
                "the independence gate must know whose films this backbone has seen. "
                "List those hospitals under pretrained_on, or write [] for none."
            )
        return self

    @model_validator(mode="after")
    def _refuse_settings_that_do_nothing(self) -> Self:
        for_detectors = {
            "anchors": self.anchors,
            "box_fraction": self.box_fraction < 1,
            "film_context": self.film_context,
            "recipe.fit_anchors": self.recipe.fit_anchors,
            "recipe.freeze_stem": self.recipe.freeze_stem,
            "recipe.image_label_weight": self.recipe.image_label_weight,
        }
        for key, is_set in for_detectors.items():
            if is_set and self.architecture != "chexdet":
                raise ValueError(f"{key} belongs to chexdet. Remove it.")
        if self.anchors and self.recipe.fit_anchors:
            raise ValueError("anchors are given, so none can be fitted. Remove recipe.fit_anchors.")
        return self

    @property
    def network(self) -> NetworkConfig:
        return NetworkConfig(**self.model_dump(include=set(NetworkConfig.model_fields)))
