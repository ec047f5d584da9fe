"""params.yaml as a whole, and what follows from it.

A stage's fingerprint covers the value of each field or property that it reads here. So a property
should hold no more than its readers need: anything else in it would rerun them for nothing.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import Any, Self

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from cxrgate.data.findings import can_supply
from cxrgate.data.settings import Findings, Name, Section
from cxrgate.data.tables import INTERNAL
from cxrgate.datasets.reader import AnyCohortConfig
from cxrgate.datasets.settings import PhantomConfig, ReportSource, SplitConfig
from cxrgate.datasets.split import TrainingSet
from cxrgate.errors import misspelling_of, suggest
from cxrgate.gates.policy import Policy
from cxrgate.metrics.thresholds import (
    CalibrationFilms,
    CalibrationSource,
    Prevalence,
    ThresholdRule,
)
from cxrgate.models.architecture import Architecture
from cxrgate.models.config import AnyModelConfig, ModelConfig
from cxrgate.models.ready_made import ReadyMade
from cxrgate.runtime.compute import Compute
from cxrgate.study.paths import RAW
from cxrgate.study.sections import ModelCard, Paper

SYNTHETIC_NOTICE = "Synthetic phantoms: a staged demonstration, not evidence."


class StudyConfig(Section):
    name: Name
    seed: NonNegativeInt
    findings: Findings = Field(min_length=1)
    phantoms: dict[Name, PhantomConfig]
    cohorts: dict[Name, AnyCohortConfig]
    split: SplitConfig
    models: dict[Name, AnyModelConfig] = Field(min_length=1)
    gates: Policy
    thresholds: ThresholdRule | None = None
    prevalence: Prevalence | None = None
    model_card: ModelCard = ModelCard()
    paper: Paper | None = None
    compute: Compute = Compute()

    @property
    def internal_cohorts(self) -> list[str]:
        return self._in_role("internal")

    @property
    def external_cohorts(self) -> list[str]:
        return self._in_role("external")

    @property
    def development_cohorts(self) -> list[str]:
        """Those that some model may learn from."""
        return self._in_role("internal", "extra")

    @property
    def test_cohorts(self) -> list[str]:
        return [*([INTERNAL] if self.internal_cohorts else []), *self.external_cohorts]

    @property
    def calibration_films(self) -> CalibrationFilms | None:
        return self.thresholds.calibration if self.thresholds else None

    @property
    def calibration_source(self) -> CalibrationSource | None:
        if (films := self.calibration_films) is None:
            return None
        cohort = self.cohorts[films.cohort]
        return CalibrationSource(source=cohort.source, settings=cohort.model_dump_json())

    @property
    def audited_cohort(self) -> str:
        """The internal test set or, without one, the first external cohort that has films."""
        if self.internal_cohorts:
            return INTERNAL
        return min(self.external_cohorts, key=lambda name: self.cohorts[name].films is False)

    @property
    def pooled_cohorts(self) -> list[str]:
        """Those whose ids get their name as a prefix."""
        return self.development_cohorts if len(self.development_cohorts) > 1 else []

    @property
    def cohorts_on_show(self) -> list[str]:
        """Those whose films may be drawn in what is published."""
        return [name for name, one in self.cohorts.items() if one.show_films or not one.private]

    @property
    def synthetic_cohorts(self) -> list[str]:
        drawn = {RAW / name for name in self.phantoms}
        return [name for name, cohort in self.cohorts.items() if cohort.source in drawn]

    @property
    def cohort_findings(self) -> dict[str, list[str]]:
        return {name: self._findings_learned([name]) for name in self.cohorts}

    @property
    def report_sources(self) -> dict[str, ReportSource | None]:
        return {name: cohort.report_source for name, cohort in self.cohorts.items()}

    @property
    def model_names(self) -> list[str]:
        return list(self.models)

    @property
    def trained_models(self) -> dict[str, ModelConfig]:
        return {name: one for name, one in self.models.items() if isinstance(one, ModelConfig)}

    @property
    def ready_made(self) -> dict[str, ReadyMade | None]:
        """None for a model that the study trains."""
        return {
            name: one if isinstance(one, ReadyMade) else None for name, one in self.models.items()
        }

    @property
    def needs_films(self) -> bool:
        return any(model.can_run for model in self.models.values())

    @property
    def seeds(self) -> dict[str, int]:
        return {
            name: self.seed if one.seed is None else one.seed
            for name, one in self.trained_models.items()
        }

    @property
    def repeats(self) -> dict[str, list[str]]:
        """Group the models that differ in their seed alone, under the first of them."""
        alike: dict[str, dict[int, str]] = {}
        for name, model in self.trained_models.items():
            runs = alike.setdefault(model.model_dump_json(exclude={"seed"}), {})
            # Two runs of one seed are one run, and would only narrow the interval.
            runs.setdefault(self.seeds[name], name)
        groups = [list(runs.values()) for runs in alike.values()]
        return {names[0]: names for names in groups if len(names) > 1}

    @property
    def networks(self) -> dict[str, Architecture]:
        return {name: model.network for name, model in self.trained_models.items()}

    @property
    def training_sets(self) -> dict[str, TrainingSet]:
        return {
            name: TrainingSet(
                cohorts=[*self.internal_cohorts, *model.extra_cohorts],
                findings=self._findings_learned(model.extra_cohorts),
                fraction=model.fraction,
                box_fraction=model.box_fraction,
                needs_boxes=model.network.learns_from_boxes,
            )
            for name, model in self.trained_models.items()
        }

    @property
    def balanced_columns(self) -> dict[str, list[str]]:
        columns = {name: model.recipe.repair.balance for name, model in self.trained_models.items()}
        return {name: own for name, own in columns.items() if own}

    @property
    def batch_sizes(self) -> dict[str, int]:
        return {name: model.recipe.batch_size for name, model in self.trained_models.items()}

    @property
    def input_sizes(self) -> list[int]:
        return sorted({network.size for network in self.networks.values()})

    @property
    def smallest_input_size(self) -> int | None:
        return min(self.input_sizes, default=None)

    @property
    def confounders(self) -> list[str]:
        return list(dict.fromkeys(self.gates.confounders))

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

    def _in_role(self, *roles: str) -> list[str]:
        return [name for name, cohort in self.cohorts.items() if cohort.role in roles]

    def _findings_learned(self, cohorts: Iterable[str]) -> list[str]:
        """The study's findings, and after them any that only these cohorts bring."""
        further = (finding for name in cohorts for finding in self.cohorts[name].extra_findings)
        return list(dict.fromkeys([*self.findings, *further]))

    @field_validator("models", mode="before")
    @classmethod
    def _write_out_repeats(cls, given: Any) -> Any:
        """Take `{repeats: NAME, seed: 2}` for that model's settings, with another seed."""
        if not isinstance(given, dict):
            return given
        written = {str(name): one for name, one in given.items() if isinstance(one, dict)}
        originals = {name: one for name, one in written.items() if "repeats" not in one}
        models = dict(given)
        for name, entry in given.items():
            if isinstance(entry, dict) and "repeats" in entry:
                if entry.keys() != {"repeats", "seed"} or entry["seed"] is None:
                    raise ValueError(f"{name} repeats a model. Give it a seed, and nothing else.")
                original = str(entry["repeats"])
                _refuse_strangers(f"{name}.repeats", [original], "model of its own", originals)
                models[name] = originals[original] | {"seed": entry["seed"]}
        return models

    @model_validator(mode="after")
    def _check_cohorts(self) -> Self:
        if not self.internal_cohorts:
            if self.trained_models:
                raise ValueError('no cohort has "role: internal", so there is nothing to train on.')
            if self.development_cohorts or not self.cohorts:
                raise ValueError('no model is trained, so give cohorts with "role: external".')
            if self.paper:
                raise ValueError('paper needs a cohort with "role: internal". Remove it.')
        if INTERNAL in (external := self.external_cohorts):
            raise ValueError(f'"{INTERNAL}" names the internal test set. Rename that cohort.')
        for finding, names in self.gates.cohorts.items():
            _refuse_strangers(f"gates.cohorts.{finding}", names, "external cohort", external)
        _refuse_strangers("gates.pool", self.gates.pool or (), "external cohort", external)
        for model, config in self.trained_models.items():
            key, extra = f"models.{model}.extra_cohorts", self._in_role("extra")
            _refuse_strangers(key, config.extra_cohorts, 'cohort with "role: extra"', extra)
        if self.paper:
            _refuse_strangers("paper.compared", self.paper.compared, "model", self.models)
            tabled = [*self.paper.classification, *self.paper.localisation]
            _refuse_strangers("paper", tabled, "external cohort", external)
        return self

    @model_validator(mode="after")
    def _check_what_can_be_scored(self) -> Self:
        for (model, config), (cohort, own) in product(self.models.items(), self.cohorts.items()):
            if not config.can_run and own.brings_scores:
                raise ValueError(
                    f"{model} is known only by its scores, so the partner at {cohort} cannot run "
                    "it. Ask for a table of labels, and one of its scores under the same ids."
                )
            if config.can_run and own.films is False and not own.brings_scores:
                raise ValueError(
                    f"cohorts.{cohort} has no films, and {model} needs them. "
                    "If they cannot be sent, have `cxrgate partner` run beside them."
                )
        for model, ready_made in self.ready_made.items():
            named = ready_made.thresholds if ready_made else ()
            _refuse_strangers(
                f"models.{model}.thresholds", named, "finding", self.reported_findings
            )
        return self

    @model_validator(mode="after")
    def _check_findings(self) -> Self:
        for finding in self.findings:
            if self.findings.count(finding) > 1:
                raise ValueError(f'findings lists "{finding}" twice. Remove one.')
        for name, cohort in self.cohorts.items():
            for word in sorted(cohort.mapped_names):
                if meant := misspelling_of(word, self._findings_learned([name])):
                    raise ValueError(f'cohorts.{name} maps to "{word}". Did you mean "{meant}"?')
        for finding in self.gates.findings:
            if not can_supply(finding, self.findings):
                raise ValueError(
                    f'gates.findings has "{finding}", which is not under findings. '
                    + suggest(finding, self.findings)
                )
        return self

    @model_validator(mode="after")
    def _check_thresholds(self) -> Self:
        if films := self.calibration_films:
            key = "thresholds.calibration.cohort"
            _refuse_strangers(key, [films.cohort], "external cohort", self.external_cohorts)
        elif self.thresholds and not self.internal_cohorts:
            raise ValueError(
                "thresholds has no validation films to be fixed on, since no cohort is internal. "
                "Set thresholds.calibration."
            )
        if isinstance(self.prevalence, Mapping):
            _refuse_strangers("prevalence", self.prevalence, "finding", self.reported_findings)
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
