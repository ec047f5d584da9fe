"""The stages of dvc.yaml. Each is a function of the study, and of its entry if it has one."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Stage:
    name: str
    module: str
    """The module of this package that has its `function`, which by default has its name."""
    each: Literal["phantoms", "cohorts", "models"] | None = None
    """The section of params.yaml for each of whose entries it runs."""
    function: str | None = None


STAGES = (
    Stage("configure", "configure"),
    Stage("phantoms", "cohorts", each="phantoms"),
    Stage("ingest", "cohorts", each="cohorts"),
    Stage("split", "cohorts"),
    Stage("audit_data", "cohorts"),
    Stage("bundle", "models", each="models"),
    Stage("predict", "predict", each="models"),
    Stage("evaluate", "evaluate"),
    Stage("promote", "promote", function="run"),
)
LABELLER_STAGES = (
    Stage("configure", "labeller"),
    Stage("split", "labeller"),
    Stage("pretrain", "labeller_training"),
    Stage("train", "labeller_training"),
    Stage("evaluate", "labeller"),
    Stage("publish", "labeller"),
)
