"""The `models` section."""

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


class NetworkConfig(Section):
    """All that is needed to rebuild a network for its weights."""

    architecture: Architecture
    backbone: str
    size: int = Field(ge=64, le=2048, multiple_of=32)
    pyramid_channels: int = Field(default=64, gt=0, multiple_of=8)
    pyramid_layers: PositiveInt = 2
    proposals: PositiveInt = 64
    sampled_regions: int = Field(default=32, ge=2)
    head_width: PositiveInt = 256


class Augmentation(Section):
    flip: bool = True
    rotation_degrees: float = Field(default=0, ge=0, le=45)
    shift: float = Field(default=0, ge=0, le=0.5)
    zoom: float = Field(default=0, ge=0, le=0.5)
    intensity: Share = 0


class Optimisation(Section):
    """What any training needs to be told, whether on films or on reports."""

    epochs: PositiveFloat
    batch_size: int = Field(default=16, ge=2)
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.01
    schedule: Schedule = "one_cycle"
    validations: PositiveInt = 5
    precision: Literal["auto", "fp32", "bf16"] = "auto"


class Recipe(Optimisation):
    augmentation: Augmentation = Augmentation()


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
    fraction: float = Field(default=1, gt=0, le=1)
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

    @property
    def network(self) -> NetworkConfig:
        return NetworkConfig(**self.model_dump(include=set(NetworkConfig.model_fields)))
