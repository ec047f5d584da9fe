"""What tuning and training leave on disk. MLflow can be rebuilt from these, without torch."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator

from cxrgate.data.files import Record, hash_text
from cxrgate.migrations.bundle import migrate_model_entry
from cxrgate.models.config import ModelConfig

RECORD_FILE = "training.json"

type TrialOutcome = Literal["complete", "pruned", "diverged"]


class Point(BaseModel):
    """The figures measured after a number of optimiser steps."""

    step: int
    figures: dict[str, float]


class Trial(BaseModel):
    number: int
    settings: dict[str, float]
    outcome: TrialOutcome
    value: float | None
    curves: list[Point]
    started: datetime | None = None
    ended: datetime | None = None


class TuningRecord(Record):
    format_version: Literal[1] = 1
    trials: list[Trial]

    @property
    def winner(self) -> Trial | None:
        finished = [trial for trial in self.trials if trial.outcome == "complete"]
        return max(finished, key=lambda trial: trial.value or 0, default=None)

    def applied_to(self, config: ModelConfig) -> ModelConfig:
        settings = self.winner.settings if self.winner else {}
        return config.with_recipe(**settings)


class Environment(BaseModel):
    """Where a training ran, and on which code and data."""

    hardware: str
    git_commit: str | None
    git_dirty: bool
    code_sha256: str
    development_sha256: str


class Lineage(Environment):
    """All that is known of an image model before its first step."""

    config: Annotated[ModelConfig, BeforeValidator(migrate_model_entry)]
    findings: list[str]
    seed: int
    tuning: TuningRecord
    written: Annotated[ModelConfig, BeforeValidator(migrate_model_entry)] | None = None
    """The tuned entry, before such things as anchors were fitted. Earlier records lack it."""

    @property
    def key(self) -> str:
        """Hash the config, the data and the code: all that must agree for work to carry over."""
        incidental = {"hardware", "git_commit", "git_dirty", "tuning", "written"}
        return hash_text(self.model_dump_json(exclude=incidental))


class RunRecord(Record):
    """How any training went."""

    format_version: Literal[1] = 1
    curves: list[Point]
    best_step: int
    weights_sha256: str


class TrainingRecord(RunRecord):
    lineage: Lineage
