"""What a gate is shown, and the rule that all gates share. A subclass of `Gate` adds a gate.

The rule is to pass on the bound, to fail on the estimate, and otherwise to wait for more evidence.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

import pandas as pd
from pydantic import Field, PositiveInt, ValidationInfo, field_validator, model_validator

from cxrgate.data.predictions import ModelCard
from cxrgate.data.settings import Finding, Findings, Name, Section, Text
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import Cases, Sample, TestSet
from cxrgate.errors import suggest
from cxrgate.gates.verdict import Check, Look, Outcome, Side
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.figures import ALPHA, Figures
from cxrgate.stats.estimates import Estimate, NotEstimableError, z_of

# Past this, "more patients" is no advice: the estimate is all but on the limit.
MOST_POSITIVES_ADVISED = 100_000

WAIVERS = (
    *("localisation", "shortcuts", "noninferiority", "operating_point", "strata", "track_record"),
    "sampling",
    *("same_hospital", "trained_on", "model_labels", "patient_ids", "unscored_films"),
    *("unjudged_cohorts", "audit", "confounders", "mended_labels", "fixed_point"),
)
"""What a policy may waive: first whole gates, and then single doubts, which a `Check` names."""

type Estimator = Callable[[], Estimate]


@dataclass(frozen=True)
class Rival:
    """A champion, present or past, that a candidate must match."""

    name: str
    """What its predictions are called in the test sets."""
    title: Message = field(default_factory=Say.THE_CHAMPION, compare=False)
    is_champion: bool = True
    is_lost: bool = False
    """Whether it cannot be scored on today's films, and so is in no test set."""


@dataclass(frozen=True)
class History:
    """What came before a judgement. A study takes it from its ledger."""

    look: Look = field(default_factory=Look)
    rivals: Sequence[Rival] = ()
    standing: Literal["candidate", "champion", "former champion"] = "candidate"
    notes: Sequence[Message] = ()
    doubts: Sequence[Message] = ()
    """Earlier refusals that were got round. Each blocks a pass, unless it is waived."""
    earlier_labels: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """By cohort, its labels when a worklist was last made of them."""


@dataclass(frozen=True)
class Evidence:
    """All that the gates are shown of one model."""

    external: Mapping[str, TestSet]
    internal: TestSet | None
    card: ModelCard
    history: History
    audits: Mapping[str, pd.DataFrame]
    """The transplants' figures, by the cohort whose films were changed."""
    has_films: bool

    @classmethod
    def of(cls, test_sets: Sequence[TestSet], card: ModelCard, history: History) -> Self:
        external = {test_set.name: test_set for test_set in test_sets}
        outputs = {name: own.predictions.get(card.name) for name, own in external.items()}
        audits = {
            name: output.reliance
            for name, output in outputs.items()
            if output and output.reliance is not None
        }
        has_films = any(test_set.has_films for test_set in test_sets)
        return cls(external, external.pop(INTERNAL, None), card, history, audits, has_films)

    @property
    def test_sets(self) -> list[TestSet]:
        return [*self.external.values(), *filter(None, [self.internal])]


class Scope(Section):
    """The keys of a policy that every gate reads: what is judged, and on how much."""

    findings: Findings = Field(min_length=1)
    cohorts: dict[Finding, Annotated[list[Name], Field(min_length=1)]] = Field(default_factory=dict)
    min_positives: PositiveInt = 50
    min_negatives: PositiveInt | None = None
    correct_for_looks: bool = True
    waivers: dict[str, Text] = Field(default_factory=dict)
    # Other spellings of four waivers.
    localisation_waiver: Text | None = None
    shortcuts_waiver: Text | None = None
    same_hospital_waiver: Text | None = None
    accept_model_labels: bool = False

    def waiver(self, name: str) -> str | None:
        """Give the policy's reason for going without a gate or past a doubt, if it has one."""
        if name == "model_labels" and self.accept_model_labels:
            return self.waivers.get(name, "accept_model_labels is set")
        return self.waivers.get(name, getattr(self, f"{name}_waiver", None))

    @property
    def negatives_needed(self) -> int:
        return self.min_negatives or self.min_positives

    def alpha_at(self, look: Look) -> float:
        return look.alpha if self.correct_for_looks else ALPHA

    def needing(self, patients: int) -> Self:
        """Ask for so many patients of each class, in place of the policy's numbers."""
        return self.model_copy(update={"min_positives": patients, "min_negatives": patients})

    def gates_at(self, finding: str, cohort: str) -> bool:
        """Tell whether `cohorts` leaves a finding to be judged at this external cohort."""
        return cohort in self.cohorts.get(finding, [cohort])

    def gated_on(self, finding: str, evidence: Evidence) -> list[TestSet]:
        """List the external cohorts that label a finding, among those that the policy names."""
        return [
            test_set
            for name, test_set in evidence.external.items()
            if self.gates_at(finding, name) and finding in test_set.findings
        ]

    @field_validator("waivers")
    @classmethod
    def _refuse_unknown_waivers(cls, waivers: dict[str, str]) -> dict[str, str]:
        for name in sorted(waivers.keys() - set(WAIVERS)):
            raise ValueError(f'"{name}" cannot be waived. {suggest(name, WAIVERS)}')
        return waivers

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_and_false(cls, given: Any, info: ValidationInfo) -> Any:
        """They would pass for 1 and 0, and `auc_floor: false` for a floor."""
        parts = given if isinstance(given, list | tuple) else [given]
        is_switch = cls.model_fields[str(info.field_name)].annotation is bool
        if not is_switch and any(isinstance(part, bool) for part in parts):
            raise ValueError("true and false are not allowed here. Give a value, or leave it out.")
        return given


class Gate(Scope):
    """One test of a model. A subclass's fields are the keys that it adds to a policy."""

    name: ClassVar[str]
    question: ClassVar[str]
    """What the dossier asks, in words for a reader who knows radiology and not this program."""
    remedy: ClassVar[str | None] = None
    """What would change a refusal by this gate, for the same reader."""
    limits: ClassVar[tuple[str, ...]] = ()
    """The keys of which any switches it on. With none, it is always on."""
    defaults: ClassVar[Mapping[str, float]] = {}
    """The limits that it applies where the policy sets none. With these too, it is always on."""
    measures_performance: ClassVar[bool] = False
    """No finding passes without a check by such a gate, against a limit that the policy set."""
    ranks_or_calls: ClassVar[bool] = False
    """Whether it must also hold at each large site, and if the unscored films are errors."""
    caps_films_per_patient: ClassVar[bool] = True
    """Whether it must also hold without the surplus films of patients who have many."""
    is_expected: ClassVar[bool] = True
    """Whether a policy that does without it has left a question open."""
    keeps_hospitals_apart: ClassVar[bool] = False
    """Whether it is shown each pooled hospital, and not all of them as one cohort."""

    @abstractmethod
    def checks(self, evidence: Evidence) -> Iterator[Check]:
        """Judge one model. If this yields nothing, the verdict lists the gate as not applied."""

    @property
    def is_set(self) -> bool:
        """Whether the policy gives any of its limits."""
        return any(getattr(self, key) is not None for key in self.limits)

    @property
    def is_on(self) -> bool:
        is_wanted = self.is_set or bool(self.defaults) or not self.limits
        return is_wanted and not self.waiver(self.name)

    def limit(self, key: str) -> float:
        given = getattr(self, key)
        return self.defaults[key] if given is None else given

    def why_not_applied(self, evidence: Evidence) -> Message:
        """Say why it made no check, though it is on."""
        return Say.NOTHING_TO_CHECK()

    def notes(self, evidence: Evidence) -> Iterator[Message]:
        """Say what its checks leave out."""
        return iter(())

    def ask(self, finding: str, test_set: TestSet, evidence: Evidence) -> "Question":
        cases = test_set[finding]
        return Question(self, evidence, test_set, cases, cases.labelled)

    def lacking(
        self,
        finding: str | None,
        why: Message,
        cohort: str | None = None,
        waiver: str | None = None,
    ) -> Check:
        """Stand in for a check that there is nothing to make on. `why` says what to supply."""
        return Check(
            gate=self.name,
            finding=finding,
            cohort=cohort,
            outcome=Outcome.INSUFFICIENT,
            why=why,
            waiver=waiver,
        )

    @model_validator(mode="after")
    def _refuse_a_limit_that_is_waived(self) -> Self:
        if self.is_set and self.waiver(self.name):
            raise ValueError(f"{self.name} has both a limit and a waiver. Remove one.")
        return self


class CohortGate(Gate):
    """A gate that is asked about each finding on each external cohort that labels it."""

    needs_negatives: ClassVar[bool] = True

    @abstractmethod
    def checks_on(self, question: "Question") -> Iterator[Check]: ...

    def checks(self, evidence: Evidence) -> Iterator[Check]:
        for finding in self.findings:
            yield from self.checks_for(finding, evidence)

    def checks_for(self, finding: str, evidence: Evidence) -> list[Check]:
        lack = Say.NO_NEGATIVES if self.needs_negatives else Say.NO_LESIONS
        return self.on_each_cohort(finding, evidence) or [self.lacking(finding, lack())]

    def on_each_cohort(self, finding: str, evidence: Evidence) -> list[Check]:
        checks = []
        for test_set in self.gated_on(finding, evidence):
            question = self.ask(finding, test_set, evidence)
            if self.needs_negatives and question.sample.labels.all():
                continue
            made = list(self.checks_on(question))
            if made and question.has_unaccepted_labels:
                made = [question.unanswered(Say.MODEL_LABELLED())]
            checks += made
        return checks


@dataclass(frozen=True)
class Question:
    """A gate, asked about one finding on one cohort. Its methods give the answer as a `Check`."""

    gate: Gate
    evidence: Evidence
    test_set: TestSet
    cases: Cases
    sample: Sample
    """The films whose patients are counted."""
    needs: Literal["positives", "both"] = "both"

    @property
    def figures(self) -> Figures:
        card, alpha = self.evidence.card, self.gate.alpha_at(self.evidence.history.look)
        return Figures(self.cases, card.name, card.thresholds.get(self.cases.finding), alpha)

    @property
    def has_unaccepted_labels(self) -> bool:
        return self.cases.is_model_labelled and not self.gate.waiver("model_labels")

    def within(self, cases: Cases) -> Self:
        return replace(self, cases=cases, sample=cases.labelled)

    def needing(self, patients: int) -> Self:
        return replace(self, gate=self.gate.needing(patients))

    def counted(self) -> Check:
        """Pass if there are enough patients."""
        counts, gate = self.sample.counts(), self.gate
        positives, negatives = counts["patients_pos"], counts["patients_neg"]
        check = Check(
            gate=gate.name,
            finding=self.cases.finding,
            cohort=self.test_set.name,
            outcome=Outcome.PASS,
            why=Say.COUNTS(positives=positives, negatives=negatives, unit=self.test_set.unit),
            positives=positives,
            negatives=negatives,
        )
        asked, more = [], []
        if (short := gate.min_positives - positives) > 0:
            asked.append(Say.POSITIVES(count=gate.min_positives))
            more.append(Say.MORE_POSITIVES(count=short))
        if self.needs == "both" and negatives < gate.negatives_needed:
            asked.append(Say.NEGATIVES(count=gate.negatives_needed))
            more.append(Say.MORE_NEGATIVES(count=gate.negatives_needed - negatives))
        if not asked:
            return check
        return check.but(
            outcome=Outcome.INSUFFICIENT,
            why=Say.TOO_FEW(counts=check.why, asked=asked),
            more_positives=short if short > 0 else None,
            advice=Say.NEEDS_AT_LEAST(more=more),
        )

    def unanswered(self, why: Message) -> Check:
        return self.counted().but(outcome=Outcome.INSUFFICIENT, why=why).without_advice()

    def above(self, floor: float, figure: str | Message, measure: Estimator | None = None) -> Check:
        """Hold a figure to a floor. It is a metric of `Figures`, or what `measure` gives."""
        return self._bounded(floor, "floor", figure, measure)

    def below(
        self,
        ceiling: float,
        figure: str | Message,
        measure: Estimator | None = None,
        *,
        if_endless: Estimator | None = None,
    ) -> Check:
        """Hold a figure to a ceiling. `if_endless` gives its interval were this cohort endless."""
        return self._bounded(ceiling, "ceiling", figure, measure, if_endless)

    def _bounded(
        self,
        limit: float,
        side: Side,
        figure: str | Message,
        measure: Estimator | None,
        if_endless: Estimator | None = None,
    ) -> Check:
        quantity = Say[figure.upper()]() if isinstance(figure, str) else figure
        check = self.counted().but(quantity=quantity, limit=limit, side=side)
        try:
            estimate = (measure or partial(self.figures.estimate, quantity.code))()
            value, bound = estimate.value, estimate.low if side == "floor" else estimate.high
            if not math.isfinite(value + bound):
                raise NotEstimableError("too few patients for a bound")
        except NotEstimableError as error:
            why = Say.NOT_ESTIMABLE(figure=quantity, cause=str(error))
            return check.but(outcome=Outcome.INSUFFICIENT, why=why)

        check = check.but(estimate=value, bound=bound)
        good, bad = (Say.ABOVE, Say.BELOW) if side == "floor" else (Say.BELOW, Say.ABOVE)
        clears = bound > limit if side == "floor" else bound < limit
        said = {"figure": quantity, "estimate": value}
        if not check.passed:
            why = Say.ON_TOO_FEW(**said, too_few=check.why)
        elif clears:
            return check.but(why=Say.CLEARS(**said, bound=bound, side=good(), limit=limit))
        elif check.misses_its_limit:
            return check.but(outcome=Outcome.FAIL, why=Say.MISSES(**said, side=bad(), limit=limit))
        else:
            why = Say.BOUND_MISSES(**said, bound=bound, side=good(), limit=limit)
        check = check.but(outcome=Outcome.INSUFFICIENT, why=why)
        if clears:
            return check
        fixed = if_endless().high - value if if_endless else 0
        return self._advised(check, abs(value - bound), fixed, abs(value - limit))

    def _advised(self, check: Check, half_width: float, fixed: float, room: float) -> Check:
        """Say how far the cohort must grow, in its present mix, for the next look's bound to clear.

        The part of the interval that comes from this cohort narrows as 1 / sqrt(n).
        """
        look, alpha_at = self.evidence.history.look, self.gate.alpha_at
        stricter = z_of(alpha_at(look.next)) / z_of(alpha_at(look))
        own, spare = half_width**2 - fixed**2, (room / stricter) ** 2 - fixed**2
        positives = check.positives or 0
        if fixed and spare <= 0:
            return check.but(more_positives=None, advice=Say.NEEDS_MORE_AT_HOME())
        if positives * own >= MOST_POSITIVES_ADVISED * spare:
            return check.but(more_positives=None, advice=Say.CANNOT_SETTLE())
        more = max(1, positives * (own / spare - 1), check.more_positives or 0)
        # Two digits are all that such a forecast deserves.
        step = 10 ** max(0, math.floor(math.log10(more)) - 1)
        more = math.ceil(more / step) * step
        return check.but(more_positives=more, advice=Say.WOULD_SETTLE(more=more))
