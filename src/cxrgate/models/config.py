"""A model's entry in params.yaml."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from cxrgate.data.cohort import Cohort
from cxrgate.data.settings import Name, Section, refuse_unknown_keys
from cxrgate.models.architecture import AnyArchitecture, Architecture, architecture_of
from cxrgate.models.ready_made import ReadyMade
from cxrgate.models.recipe import Recipe, Tuning


class ModelConfig(Section):
    """An architecture, and how to train it. In files, `network`'s keys stand beside the rest."""

    is_trained: ClassVar[bool] = True
    can_run: ClassVar[bool] = True

    network: AnyArchitecture
    pretrained: bool = True
    """Starts from the backbone's published weights."""
    pretrained_on: list[Name] = Field(default_factory=list)
    """The hospitals whose films those weights have seen. A backbone from a folder or a hub needs
    it."""
    extra_cohorts: list[Name] = Field(default_factory=list)
    """The `extra` cohorts to train on as well."""
    fraction: float = Field(default=1, gt=0, le=1)
    """The share of training patients to use. A smaller share lies within any larger one. Adding a
    second cohort to train on changes who is drawn."""
    box_fraction: float = Field(default=1, gt=0, le=1)
    """The share whose boxes a detector sees. The others keep their labels."""
    recipe: SerializeAsAny[Recipe]
    """How it is trained. See docs/models.md#recipes."""
    tuning: Tuning | None = None
    seed: NonNegativeInt | None = Field(None, exclude_if=lambda seed: seed is None)
    """In place of the study's."""

    @property
    def is_tuned(self) -> bool:
        return bool(self.tuning and self.tuning.trials)

    def within(self, folder: Path) -> Self:
        return self.model_copy(update={"network": self.network.within(folder)})

    def fitted_to(self, development: Cohort, findings: Sequence[str]) -> Self:
        """Give the network the settings that its recipe and the training films decide."""
        training = development.in_splits("train")
        network, recipe = self.network.fitted_to(training, findings, self.recipe)
        if kinds := recipe.repair.kinds:
            network = network.model_copy(update={"cleaned_of": kinds})
        return self.model_copy(update={"network": network, "recipe": recipe})

    def with_recipe(self, **changes: float | None) -> Self:
        return self.model_copy(update={"recipe": self.recipe.model_copy(update=changes)})

    @model_validator(mode="before")
    @classmethod
    def _gather_the_network(cls, given: Any) -> Any:
        if not isinstance(given, dict) or isinstance(given.get("network"), Architecture):
            return given
        kind = architecture_of(given)
        own = [key for key in cls.model_fields if key != "network"]
        refuse_unknown_keys(given, [*kind.model_fields, *own])
        network = kind.model_validate({key: given[key] for key in given if key not in own})
        return {key: given[key] for key in given if key in own} | {"network": network}

    @field_validator("recipe", mode="before")
    @classmethod
    def _read_as_the_networks_recipe(cls, given: Any, info: ValidationInfo) -> Any:
        network = info.data.get("network")
        return network.recipe_type.model_validate(given) if network else given

    @model_serializer(mode="wrap")
    def _spread_the_network(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        settings = serialise(self)
        if not self.network.learns_from_boxes:
            settings.pop("box_fraction", None)
        return settings.pop("network", {}) | settings

    @model_validator(mode="after")
    def _demand_the_origin_of_other_weights(self) -> Self:
        # timm's own weights come from photographs. Those from a folder or a hub may not.
        is_foreign = self.pretrained and ":" in (self.network.backbone or "")
        if is_foreign and "pretrained_on" not in self.model_fields_set:
            raise ValueError(
                "the independence gate must know whose films this backbone has seen. "
                "List those hospitals under pretrained_on, or write [] for none."
            )
        return self

    @model_validator(mode="after")
    def _refuse_settings_that_do_nothing(self) -> Self:
        if self.box_fraction < 1 and not self.network.learns_from_boxes:
            raise ValueError("box_fraction belongs to a model that learns from boxes. Remove it.")
        self.network.check_recipe(self.recipe)
        return self


def _as_its_kind(given: Any) -> ModelConfig | ReadyMade:
    if isinstance(given, dict) and issubclass(kind := architecture_of(given), ReadyMade):
        return kind.model_validate(given)
    return given if isinstance(given, ReadyMade) else ModelConfig.model_validate(given)


AnyModelConfig = Annotated[
    ModelConfig | ReadyMade,
    PlainValidator(_as_its_kind),
    PlainSerializer(lambda config, info: config.model_dump(mode=info.mode)),
]
