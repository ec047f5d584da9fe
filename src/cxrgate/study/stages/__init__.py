"""The stages of dvc.yaml. Each is a module with `run(study)` or `run(study, name)`.

A stage reads settings as `study.config.KEY` or `study.config.KEY[name]`, since its fingerprint is
derived from those expressions. Any other use of `study.config` counts as reading all of it.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Stage:
    name: str
    each: Literal["phantoms", "cohorts", "models"] | None = None
    """The section of params.yaml for each of whose entries it runs."""
    launch: Literal["workers", "ranks"] | None = None
    """How a launcher's processes share it: each on its own, or all in step."""
    always_runs: bool = False
    package: str = __name__

    @property
    def module(self) -> str:
        return f"{self.package}.{self.name}"


STAGES = (
    Stage("configure", always_runs=True),
    Stage("phantoms", "phantoms"),
    Stage("label", "cohorts"),
    Stage("ingest", "cohorts"),
    Stage("validate", "cohorts"),
    Stage("preflight"),
    Stage("pack", "cohorts"),
    Stage("leakage"),
    Stage("split"),
    Stage("audit_data"),
    Stage("tune", "models", "workers"),
    Stage("train", "models", "ranks"),
    Stage("seal", "models"),
    Stage("predict", "models", "ranks"),
    Stage("audit", "models"),
    Stage("evaluate"),
    Stage("gallery"),
    Stage("paper"),
    Stage("gate"),
    Stage("promote", always_runs=True),
)
LABELLER_STAGES = tuple(
    Stage(name, always_runs=name in ("configure", "publish"), package=f"{__name__}.labeller")
    for name in ("configure", "split", "pretrain", "train", "evaluate", "publish")
)
