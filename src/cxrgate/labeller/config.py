"""The params.yaml of a report labeller. The defaults are those of Zhu et al."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from cxrgate.data.settings import Finding, Name, Section
from cxrgate.datasets.settings import HedgePolicy, SplitConfig, lexicon_files
from cxrgate.errors import suggest
from cxrgate.labeller.label_sets import expanded
from cxrgate.models.recipe import Optimisation, Schedule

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
    """Doccano's is JSONL. Label Studio's is JSON, with the report in `data.text` and at most one
    annotation a task. A table has `text`, a column per label, and any `patient_id` and `split`."""
    path: Path | None = None
    mapping: Path | None = None
    """For `openi`, the file that turns its coding into labels."""
    reports: PositiveInt | None = None
    """For `synthetic`, how many."""
    annotated: Labels | None = None
    """The labels that its annotators looked for. The others are masked."""
    terms: dict[str, Finding | None] = Field(default_factory=dict)
    """The label that each of their names means, or `null`."""

    def within(self, folder: Path) -> Self:
        paths = {"path": self.path, "mapping": self.mapping}
        return self.model_copy(update={key: folder / one for key, one in paths.items() if one})

    def files_read(self, folder: Path) -> list[Path]:
        return [folder / path for path in (self.path, self.mapping) if path]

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
    accumulation: PositiveInt = 1
    """Batches whose gradients are summed for each update."""
    reports: Path | None = None
    """A sheet of more reports. Both kinds of pretraining read both kinds' sheets."""

    def files_read(self, folder: Path) -> list[Path]:
        return [folder / self.reports] if self.reports else []


class Encoder(Section):
    model: str = "FacebookAI/roberta-base"
    """A Hugging Face name or a folder, with safetensors weights. `tiny` starts from nothing, with a
    vocabulary made from your reports."""
    pretraining: Pretraining | None = None
    """Masked-language-model training on the training reports. It validates on 1%."""

    def model_within(self, folder: Path) -> str:
        """Give the model's folder if it is one, and else its name on the hub."""
        return str(own) if (own := folder / self.model).is_dir() else self.model

    def files_read(self, folder: Path) -> list[Path]:
        return sorted(filter(Path.is_file, (folder / self.model).glob("*")))


class RuleSettings(Section):
    """How a network builds on the built-in labeller."""

    lexicon: Path | None = None
    """Your own words."""
    epochs: NonNegativeFloat = 1
    """Of pretraining on the rules' labels and spans."""
    reports: Path | None = None
    """A sheet of more reports for that."""

    def lexicon_files(self, folder: Path) -> list[Path]:
        return lexicon_files(self.lexicon and folder / self.lexicon, paper=True)

    def files_read(self, folder: Path) -> list[Path]:
        return self.lexicon_files(folder) + ([folder / self.reports] if self.reports else [])


class JointNetworkConfig(Section):
    task: Literal["joint", "segmentation", "classification"] = "joint"
    """`classification` alone is tested on true segments."""
    hidden_size: int = Field(default=768, gt=0, multiple_of=2)
    """The width of the heads."""
    window: int = Field(default=256, ge=32, le=512)
    """The tokens in a window."""
    context: Literal["report", "sentence"] = "report"
    """`sentence` is faster, and no label can then come from words outside the highlighted
    sentence."""


class LabellerRecipe(Optimisation):
    epochs: PositiveFloat
    batch_size: PositiveInt = 30
    learning_rate: PositiveFloat = 5e-5
    head_learning_rate: PositiveFloat | None = None
    schedule: Schedule = "constant"
    patience: PositiveInt = 8
    """Validations without a gain of 0.001 before training stops."""
    frozen_layers: NonNegativeInt = 0
    """Freezing any layer freezes the embeddings too."""
    balanced: bool = False
    """Draws reports with rare labels more often, and thins out stock sentences."""


class CorpusSettings(Section):
    """What decides the reports and their split."""

    seed: NonNegativeInt
    labels: Labels = Field(min_length=1)
    sources: dict[Name, Source] = Field(min_length=1)
    split: SplitConfig
    """The `validation` and `test` shares, stratified by each report's rarest label."""

    def within(self, folder: Path) -> Self:
        sources = {name: source.within(folder) for name, source in self.sources.items()}
        return self.model_copy(update={"sources": sources})


class TrainingSettings(Section):
    """What decides the weights, besides the reports and the encoder."""

    seed: NonNegativeInt
    labels: Labels = Field(min_length=1)
    """Your own names, and the sets `nine_findings` and `paper_45`."""
    network: JointNetworkConfig
    recipe: LabellerRecipe
    rules: RuleSettings | None = None
    """Builds on the built-in labeller. `{}` is enough."""


class LabellerConfig(TrainingSettings, CorpusSettings):
    name: Name
    headline: Labels
    """Labels to give a macro average of their own."""
    encoder: Encoder
    hedged: HedgePolicy

    @property
    def corpus(self) -> CorpusSettings:
        return CorpusSettings.model_construct(**self._values_of(CorpusSettings))

    @property
    def training(self) -> TrainingSettings:
        return TrainingSettings.model_construct(**self._values_of(TrainingSettings))

    @property
    def pretraining(self) -> Pretraining | None:
        return self.encoder.pretraining

    def _values_of(self, part: type[Section]) -> dict[str, Any]:
        return {key: getattr(self, key) for key in part.model_fields}

    @property
    def notice(self) -> str | None:
        is_synthetic = any(source.format == "synthetic" for source in self.sources.values())
        return SYNTHETIC_NOTICE if is_synthetic else None

    @property
    def input_files(self) -> list[Path]:
        named = [path for one in self.sources.values() for path in (one.path, one.mapping)]
        named += [self.rules.lexicon] if self.rules else []
        return list(filter(None, named + [one.reports for one in self.pretrainings]))

    @property
    def pretrainings(self) -> list[Pretraining | RuleSettings]:
        """Each may name a sheet of more reports, and both then learn from it."""
        return [one for one in (self.pretraining, self.rules) if one]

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
