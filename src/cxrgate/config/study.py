"""params.yaml as a whole."""

from pathlib import Path
from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from cxrgate import layout
from cxrgate.config.cohorts import CohortConfig, PhantomConfig, SplitConfig
from cxrgate.config.models import ModelConfig
from cxrgate.config.policy import Policy
from cxrgate.config.section import Finding, Name, Section
from cxrgate.errors import suggest
from cxrgate.findings import parts_of

INTERNAL = "internal"
"""The cohort name under which results on the internal test split are reported."""

SYNTHETIC_NOTICE = "Synthetic phantoms: a staged demonstration, not evidence."


class Study(Section):
    name: Name
    seed: NonNegativeInt
    findings: list[Finding] = Field(min_length=1)
    phantoms: dict[Name, PhantomConfig]
    cohorts: dict[Name, CohortConfig]
    split: SplitConfig
    models: dict[Name, ModelConfig] = Field(min_length=1)
    gates: Policy

    def cohorts_in_role(self, role: str) -> list[str]:
        return [name for name, cohort in self.cohorts.items() if cohort.role == role]

    @property
    def sources(self) -> dict[str, Path]:
        return {name: cohort.source for name, cohort in self.cohorts.items()}

    @property
    def test_cohorts(self) -> list[str]:
        return [INTERNAL, *self.cohorts_in_role("external")]

    @property
    def reported_findings(self) -> list[str]:
        """The trained findings, and any merged ones that the gates name."""
        return list(dict.fromkeys([*self.findings, *self.gates.findings]))

    @property
    def notice(self) -> str | None:
        """The warning that must accompany this study's results."""
        return SYNTHETIC_NOTICE if self.synthetic_cohorts else None

    @property
    def synthetic_cohorts(self) -> list[str]:
        drawn = {layout.RAW / name for name in self.phantoms}
        return [name for name, source in self.sources.items() if source in drawn]

    @model_validator(mode="after")
    def _check_cohorts(self) -> Self:
        if not self.cohorts_in_role("internal"):
            raise ValueError('no cohort has "role: internal", so there is nothing to train on.')
        if INTERNAL in self.cohorts_in_role("external"):
            raise ValueError(f'"{INTERNAL}" names the internal test set. Rename that cohort.')
        return self

    @model_validator(mode="after")
    def _check_findings(self) -> Self:
        for finding in self.findings:
            if self.findings.count(finding) > 1:
                raise ValueError(f'findings lists "{finding}" twice. Remove one.')
        for finding in self.gates.findings:
            if finding not in self.findings and not set(parts_of(finding)) <= set(self.findings):
                raise ValueError(
                    f'gates.findings has "{finding}", which is not under findings. '
                    + suggest(finding, self.findings)
                )
        return self

    @model_validator(mode="after")
    def _demand_a_decision_on_localisation(self) -> Self:
        if self.gates.localisation_floor is None and not self.gates.localisation_waiver:
            raise ValueError(
                "gates says nothing of localisation. Set gates.localisation_floor, "
                "or give the reason for going without in gates.localisation_waiver."
            )
        return self
