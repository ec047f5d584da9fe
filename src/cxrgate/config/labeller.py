"""The params.yaml of a report labeller. The defaults are those of Zhu et al."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from cxrgate.config.cohorts import HedgePolicy, SplitConfig
from cxrgate.config.label_sets import expanded
from cxrgate.config.models import Optimisation, Schedule
from cxrgate.config.section import Finding, Name, Section
from cxrgate.errors import suggest

TINY_ENCODER = "tiny"
SYNTHETIC_NOTICE = "Synthetic reports: a test of the machinery, not evidence."
FORMAT_OPTIONS = {
    "synthetic": {"reports"},
    "doccano": {"path"},
    "label_studio": {"path"},
    "table": {"path"},
    "openi": {"path", "mapping"},
}

Labels = Annotated[list[Finding], AfterValidator(expanded)]


class Source(Section):
    format: Literal["synthetic", "doccano", "label_studio", "table", "openi"]
    path: Path | None = None
    mapping: Path | None = None
    reports: PositiveInt | None = None
    annotated: Labels | None = None
    terms: dict[str, Finding | None] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        needed = FORMAT_OPTIONS[self.format]
        for key in ("path", "mapping", "reports"):
            if (getattr(self, key) is None) == (key in needed):
                verb = "needs" if key in needed else "takes no"
                raise ValueError(f'the {self.format} format {verb} "{key}".')
        return self


class Pretraining(Optimisation):
    epochs: PositiveFloat
    learning_rate: PositiveFloat = 5e-4
    reports: Path | None = None


class Encoder(Section):
    model: str = "FacebookAI/roberta-base"
    pretraining: Pretraining | None = None


class JointNetworkConfig(Section):
    task: Literal["joint", "segmentation", "classification"] = "joint"
    hidden_size: int = Field(default=768, gt=0, multiple_of=2)
    window: int = Field(default=256, ge=32, le=512)
    context: Literal["report", "sentence"] = "report"


class LabellerRecipe(Optimisation):
    epochs: PositiveFloat
    batch_size: PositiveInt = 30
    learning_rate: PositiveFloat = 5e-5
    head_learning_rate: PositiveFloat | None = None
    schedule: Schedule = "constant"
    patience: PositiveInt = 8
    frozen_layers: NonNegativeInt = 0
    balanced: bool = False


class LabellerConfig(Section):
    name: Name
    seed: NonNegativeInt
    labels: Labels = Field(min_length=1)
    headline: Labels
    sources: dict[Name, Source] = Field(min_length=1)
    split: SplitConfig
    encoder: Encoder
    network: JointNetworkConfig
    recipe: LabellerRecipe
    hedged: HedgePolicy

    @property
    def notice(self) -> str | None:
        is_synthetic = any(source.format == "synthetic" for source in self.sources.values())
        return SYNTHETIC_NOTICE if is_synthetic else None

    @property
    def input_files(self) -> list[Path]:
        named = [path for one in self.sources.values() for path in (one.path, one.mapping)]
        if self.encoder.pretraining:
            named.append(self.encoder.pretraining.reports)
        return list(filter(None, named))

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        uses = {"headline": self.headline}
        for name, source in self.sources.items():
            uses[f"sources.{name}"] = [
                *(source.annotated or ()),
                *filter(None, source.terms.values()),
            ]
        for key, labels in uses.items():
            for label in sorted(set(labels) - set(self.labels)):
                raise ValueError(
                    f'{key} has "{label}", which is not under labels. {suggest(label, self.labels)}'
                )
        return self
