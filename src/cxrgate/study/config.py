"""params.yaml as a whole, and what follows from it."""

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from pathlib import Path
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
    Prevalence,
    ThresholdRule,
)
from cxrgate.models.architecture import Architecture
from cxrgate.models.config import AnyModelConfig, ModelConfig
from cxrgate.models.ready_made import ReadyMade
from cxrgate.runtime.compute import Compute
from cxrgate.study.paths import RAW

SYNTHETIC_NOTICE = "Synthetic phantoms: a staged demonstration, not evidence."


class AuthorsStatement(Section):
    """What only the study's authors can say, for the dossier."""

    intended_use: str | None = None
    population: str | None = None
    reference_standard: str | None = None
    ethics: str | None = None
    limitations: str | None = None


class Paper(Section):
    """What goes into the tables and figures of Luo et al."""

    compared: list[Name] = Field(min_length=1)
    """The models in the tables and in Figures 4 and 5, with the reference first."""
    classification: list[Name] = Field(default_factory=list)
    """The external cohorts that get a table of AUCs."""
    localisation: list[Name] = Field(default_factory=list)
    """Those that get a table of wAFROC."""
    reads: Path | None = None
    """A sheet of radiologists' calls on internal test films."""


class StudyConfig(Section):
    name: Name
    """The MLflow experiment, and the registered model."""
    seed: NonNegativeInt
    """Seeds phantoms, tuning and training. On the CPU, one machine gives the same weights."""
    findings: Findings = Field(min_length=1)
    """What the models learn or score."""
    phantoms: dict[Name, PhantomConfig]
    """Synthetic hospitals by name, or `{}`."""
    cohorts: dict[Name, AnyCohortConfig]
    """The sets of films, by name."""
    split: SplitConfig
    """How internal patients are divided. `{}` is enough."""
    models: dict[Name, AnyModelConfig] = Field(min_length=1)
    """The models, by name."""
    gates: Policy
    """The policy."""
    thresholds: ThresholdRule | None = None
    """The rule that fixes them. See docs/statistics.md#in-a-study."""
    prevalence: Prevalence | None = None
    """How common the findings are for you: one share, or one for each finding."""
    hospitals_left_out: NonNegativeInt = 5
    """The most internal hospitals that a trial leaves out in turn. Each costs a training."""
    model_card: AuthorsStatement = AuthorsStatement()
    """Your own statements. See docs/dossier.md#what-only-you-can-say."""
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
    def audited_cohort(self) -> str:
        """The cohort of audit.csv: the internal test set, or else the first that has films."""
        if self.internal_cohorts:
            return INTERNAL
        return min(self.external_cohorts, key=lambda name: self.cohorts[name].films is False)

    @property
    def pooled_cohorts(self) -> list[str]:
        """Those whose ids get their name as a prefix."""
        return self.development_cohorts if len(self.development_cohorts) > 1 else []

    @property
    def cohorts_on_show(self) -> list[str]:
        """Those whose films may be drawn in what is published. Phantoms need no permission."""

        def is_private(name: str) -> bool:
            cohort = self.cohorts[name]
            is_set = "private" in cohort.model_fields_set
            return cohort.private if is_set else name not in self.synthetic_cohorts

        return [
            name for name, own in self.cohorts.items() if own.show_films or not is_private(name)
        ]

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
        return {name: own for name, own in self.models.items() if isinstance(own, ModelConfig)}

    @property
    def ready_made(self) -> dict[str, ReadyMade | None]:
        """None for a model that the study trains."""
        return {
            name: own if isinstance(own, ReadyMade) else None for name, own in self.models.items()
        }

    @property
    def needs_films(self) -> bool:
        return any(model.can_run for model in self.models.values())

    @property
    def seeds(self) -> dict[str, int]:
        return {
            name: self.seed if model.seed is None else model.seed
            for name, model in self.trained_models.items()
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

    @field_validator("thresholds")
    @classmethod
    def _keep_the_promise(cls, rule: ThresholdRule | None) -> ThresholdRule | None:
        return rule and rule.promised()

    @field_validator("models", mode="before")
    @classmethod
    def _write_out_repeats(cls, given: Any) -> Any:
        """Take `{repeats: NAME, seed: 2}` for that model's settings, with another seed."""
        if not isinstance(given, dict):
            return given
        written = {str(name): own for name, own in given.items() if isinstance(own, dict)}
        originals = {name: own for name, own in written.items() if "repeats" not in own}
        models = dict(given)
        for name, entry in given.items():
            if isinstance(entry, dict) and "repeats" in entry:
                if entry.keys() != {"repeats", "seed"} or entry["seed"] is None:
                    raise ValueError(f"{name} repeats a model. Give it a seed, and nothing else.")
                original = str(entry["repeats"])
                _refuse_unknown(f"{name}.repeats", [original], "model of its own", originals)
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
            _refuse_unknown(f"gates.cohorts.{finding}", names, "external cohort", external)
        _refuse_unknown("gates.pool", self.gates.pool or (), "external cohort", external)
        for model, config in self.trained_models.items():
            key, extra = f"models.{model}.extra_cohorts", self._in_role("extra")
            _refuse_unknown(key, config.extra_cohorts, 'cohort with "role: extra"', extra)
        if self.paper:
            _refuse_unknown("paper.compared", self.paper.compared, "model", self.models)
            tabled = [*self.paper.classification, *self.paper.localisation]
            _refuse_unknown("paper", tabled, "external cohort", external)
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
            _refuse_unknown(f"models.{model}.thresholds", named, "finding", self.reported_findings)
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
            _refuse_unknown(key, [films.cohort], "external cohort", self.external_cohorts)
        elif self.thresholds and not self.internal_cohorts:
            raise ValueError(
                "thresholds has no validation films to be fixed on, since no cohort is internal. "
                "Set thresholds.calibration."
            )
        if isinstance(self.prevalence, Mapping):
            _refuse_unknown("prevalence", self.prevalence, "finding", self.reported_findings)
        return self

    @model_validator(mode="after")
    def _demand_a_decision_on_localisation(self) -> Self:
        floors = {self.gates.localisation_floor, self.gates.pointing_floor}
        if floors == {None} and not self.gates.waiver("localisation"):
            raise ValueError(
                "gates says nothing of localisation. Set gates.localisation_floor for boxes or "
                "gates.pointing_floor for heat maps, or give the reason for going without in "
                "gates.localisation_waiver."
            )
        return self


def _refuse_unknown(key: str, names: Iterable[str], kind: str, known: Collection[str]) -> None:
    for name in sorted(set(names) - set(known)):
        raise ValueError(f'{key} has "{name}", which is no {kind}. {suggest(name, known)}')
