"""The `gates` section: what a model must show on external cohorts."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from cxrgate.config.section import Finding, Section, Share


class Policy(Section):
    """A limit that is left out switches its gate off, and the verdict says so."""

    findings: list[Finding] = Field(min_length=1)
    min_positives: PositiveInt = 50
    min_negatives: PositiveInt | None = None
    auc_floor: Share | None = None
    max_auc_drop: Share | None = None
    localisation_floor: Share | None = None
    localisation_waiver: str | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _demand_a_performance_gate(self) -> Self:
        if self.auc_floor is self.max_auc_drop is self.localisation_floor is None:
            raise ValueError(
                "no performance gate is set, so any model would pass. "
                "Set auc_floor, max_auc_drop or localisation_floor."
            )
        if self.localisation_floor is not None and self.localisation_waiver:
            raise ValueError("localisation has both a floor and a waiver. Remove one.")
        return self
