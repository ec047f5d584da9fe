"""The `compute` section: where the work runs. No stage depends on it, so a change reruns none."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from cxrgate.config.section import Section


class Compute(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    launcher: list[str] = Field(default_factory=list)
    checkpoint_minutes: NonNegativeFloat = 5
