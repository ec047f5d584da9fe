"""params.yaml as a whole."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from cxrgate import layout
from cxrgate.cohorts.config import AnyCohortConfig
from cxrgate.config.cohorts import PhantomConfig, SplitConfig
from cxrgate.config.compute import Compute
from cxrgate.config.models import ModelConfig
from cxrgate.config.policy import Policy
from cxrgate.config.section import Finding, Name, Section
from cxrgate.errors import misspelling_of, suggest
from cxrgate.findings import can_supply

INTERNAL = "internal"
"""The cohort name under which results on the internal test split are reported."""

SYNTHETIC_NOTICE = "Synthetic phantoms: a staged demonstration, not evidence."


class ModelCard(Section):
    """What only the study's authors can say, for the dossier."""

    intended_use: str | None = None
    population: str | None = None
    reference_standard: str | None = None
    ethics: str | None = None
    limitations: str | None = None


class Paper(Section):
    """What goes into the tables and figures of Luo et al."""

    compared: list[Name] = Field(min_length=1)
    classification: list[Name] = Field(default_factory=list)
    localisation: list[Name] = Field(default_factory=list)
    reads: Path | None = None


class StudyConfig(Section):
    name: Name
    seed: NonNegativeInt
    findings: list[Finding] = Field(min_length=1)
    phantoms: dict[Name, PhantomConfig]
    cohorts: dict[Name, AnyCohortConfig]
    split: SplitConfig
    models: dict[Name, ModelConfig] = Field(min_length=1)
    gates: Policy
    model_card: ModelCard = ModelCard()
    paper: Paper | None = None
    compute: Compute = Compute()

    def cohorts_in_role(self, role: str) -> list[str]:
        return [name for name, cohort in self.cohorts.items() if cohort.role == role]

    def findings_learned(self, cohorts: Iterable[str]) -> list[str]:
        """The study's findings, and after them any that only these cohorts bring."""
        further = (finding for name in cohorts for finding in self.cohorts[name].extra_findings)
        return list(dict.fromkeys([*self.findings, *further]))

    def findings_of(self, model: str) -> list[str]:
        return self.findings_learned(self.models[model].extra_cohorts)

    def training_cohorts(self, model: str) -> list[str]:
        return [*self.cohorts_in_role("internal"), *self.models[model].extra_cohorts]

    @property
    def sources(self) -> dict[str, Path]:
        return {name: cohort.source for name, cohort in self.cohorts.items()}

    @property
    def cohorts_on_show(self) -> list[str]:
        """Those whose films may be drawn in what is published."""
        return [name for name, one in self.cohorts.items() if one.show_films or not one.private]

    @property
    def input_sizes(self) -> list[int]:
        return sorted({model.size for model in self.models.values()})

    @property
    def test_cohorts(self) -> list[str]:
        return [INTERNAL, *self.cohorts_in_role("external")]

    @property
    def merged_findings(self) -> list[str]:
        """Those that the gates name, and that are scored as the maximum of trained ones."""
        return [finding for finding in self.gates.findings if finding not in self.findings]

    @property
    def reported_findings(self) -> list[str]:
        return [*self.findings, *self.merged_findings]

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
        if INTERNAL in (external := self.cohorts_in_role("external")):
            raise ValueError(f'"{INTERNAL}" names the internal test set. Rename that cohort.')
        for finding, names in self.gates.cohorts.items():
            _refuse_strangers(f"gates.cohorts.{finding}", names, "external cohort", external)
        for model, config in self.models.items():
            key, extra = f"models.{model}.extra_cohorts", self.cohorts_in_role("extra")
            _refuse_strangers(key, config.extra_cohorts, 'cohort with "role: extra"', extra)
        if self.paper:
            _refuse_strangers("paper.compared", self.paper.compared, "model", self.models)
            tabled = [*self.paper.classification, *self.paper.localisation]
            _refuse_strangers("paper", tabled, "external cohort", external)
        return self

    @model_validator(mode="after")
    def _check_findings(self) -> Self:
        for finding in self.findings:
            if self.findings.count(finding) > 1:
                raise ValueError(f'findings lists "{finding}" twice. Remove one.')
        for name, cohort in self.cohorts.items():
            for word in sorted(cohort.mapped_names):
                if meant := misspelling_of(word, self.findings_learned([name])):
                    raise ValueError(f'cohorts.{name} maps to "{word}". Did you mean "{meant}"?')
        for finding in self.gates.findings:
            if not can_supply(finding, self.findings):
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


def _refuse_strangers(key: str, names: Iterable[str], kind: str, known: Collection[str]) -> None:
    for name in sorted(set(names) - set(known)):
        raise ValueError(f'{key} has "{name}", which is no {kind}. {suggest(name, known)}')
