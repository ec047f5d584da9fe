"""The one rule behind every gate: pass on the bound, fail on the estimate, and else wait."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

from pydantic import Field, PositiveInt, ValidationInfo, field_validator

from cxrgate.data.settings import Finding, Name, Section
from cxrgate.data.test_set import Sample
from cxrgate.gates.checks import Check, Outcome
from cxrgate.gates.looks import Look
from cxrgate.stats.estimates import TAIL, Estimate, NotEstimableError, z_of

type Needs = Literal["positives", "negatives", "both"]
type Side = Literal["floor", "ceiling"]

MODEL_LABELLED = "its truth is model-labelled, and the policy does not set accept_model_labels"
# Past this, "more patients" is no advice: the estimate is all but on the limit.
MOST_POSITIVES_ADVISED = 100_000


class Estimator(Protocol):
    def __call__(self, *, tail: float) -> Estimate:
        """Give a figure, with an interval of which each end errs with the chance `tail`."""


def with_normal_bounds(measure: Callable[[], Estimate]) -> Estimator:
    def estimator(*, tail: float) -> Estimate:
        figure = measure()
        return Estimate.symmetric(figure.value, figure.se, tail=tail)

    return estimator


class Scope(Section):
    """The keys of a policy that every gate reads: what is judged, and on how much."""

    findings: list[Finding] = Field(min_length=1)
    cohorts: dict[Finding, Annotated[list[Name], Field(min_length=1)]] = Field(default_factory=dict)
    min_positives: PositiveInt = 50
    min_negatives: PositiveInt | None = None
    accept_model_labels: bool = False
    correct_for_looks: bool = False

    @property
    def negatives_needed(self) -> int:
        return self.min_negatives or self.min_positives

    def tail_at(self, look: Look) -> float:
        return look.tail if self.correct_for_looks else TAIL

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_and_false(cls, given: Any, info: ValidationInfo) -> Any:
        """They would pass for 1 and 0, and `auc_floor: false` for a floor."""
        parts = given if isinstance(given, list | tuple) else [given]
        is_switch = cls.model_fields[str(info.field_name)].annotation is bool
        if not is_switch and any(isinstance(part, bool) for part in parts):
            raise ValueError("true and false are not allowed here. Give a value, or leave it out.")
        return given


@dataclass(frozen=True)
class CheckBuilder:
    """A check in the making: which gate is asked about which patients."""

    gate: str
    finding: str
    cohort: str
    sample: Sample
    scope: Scope
    look: Look
    needs: Needs = "both"
    unit: str = "patients"
    """What was counted, which is films where nobody named the patients."""

    def counted(self) -> Check:
        """Pass if there are enough patients."""
        counts = self.sample.counts()
        positives, negatives = counts["patients_pos"], counts["patients_neg"]
        wanted = {
            "positives": (positives, self.scope.min_positives),
            "negatives": (negatives, self.scope.negatives_needed),
        }
        lacking = {
            kind: (least, least - count)
            for kind, (count, least) in wanted.items()
            if self.needs in (kind, "both") and count < least
        }
        check = Check(
            gate=self.gate,
            finding=self.finding,
            cohort=self.cohort,
            outcome=Outcome.PASS,
            reason=f"{positives:,} positive and {negatives:,} negative {self.unit}",
            positives=positives,
            negatives=negatives,
        )
        if not lacking:
            return check
        asked = " and ".join(f"{least:,} {kind}" for kind, (least, _) in lacking.items())
        more = " and ".join(f"{short:,} more {kind}" for kind, (_, short) in lacking.items())
        return _changed(
            check,
            outcome=Outcome.INSUFFICIENT,
            reason=f"{check.reason}, where the policy asks for {asked}",
            more_positives=lacking["positives"][1] if "positives" in lacking else None,
            advice=f"it needs at least {more}",
        )

    def unanswered(self, reason: str) -> Check:
        return _changed(
            self.counted(), outcome=Outcome.INSUFFICIENT, reason=reason
        ).without_advice()

    def above(self, floor: float, figure: str, estimator: Estimator) -> Check:
        return self._bounded(floor, figure, estimator, "floor")

    def below(
        self, ceiling: float, figure: str, estimator: Estimator, *, at_best: Estimator | None = None
    ) -> Check:
        """`at_best` gives the interval that would be left if this cohort were endless."""
        return self._bounded(ceiling, figure, estimator, "ceiling", at_best)

    def _bounded(
        self,
        limit: float,
        figure: str,
        estimator: Estimator,
        side: Side,
        at_best: Estimator | None = None,
    ) -> Check:
        check = _changed(self.counted(), figure=figure, limit=limit, side=side)
        tail = self.scope.tail_at(self.look)
        try:
            estimate = estimator(tail=tail)
            value, bound = estimate.value, estimate.low if side == "floor" else estimate.high
            if not math.isfinite(value + bound):
                raise NotEstimableError("too few patients for a bound")
        except NotEstimableError as error:
            reason = f"the {figure} cannot be estimated: {error}"
            return _changed(check, outcome=Outcome.INSUFFICIENT, reason=reason)

        sign, good, bad = (1, "above", "below") if side == "floor" else (-1, "below", "above")
        said, check = f"{figure} {value:.3f}", _changed(check, estimate=value, bound=bound)
        clears = sign * bound > sign * limit
        if check.outcome != Outcome.PASS:
            reason = f"{said}, on only {check.reason}"
        elif clears:
            return _changed(check, reason=f"{said}, bound {bound:.3f}, is {good} {limit:g}")
        elif check.misses_its_limit:
            return _changed(check, outcome=Outcome.FAIL, reason=f"{said} is {bad} {limit:g}")
        else:
            reason = f"{said}, but its bound {bound:.3f} is not {good} {limit:g}"
        check = _changed(check, outcome=Outcome.INSUFFICIENT, reason=reason)
        if clears:
            return check
        fixed = at_best(tail=tail).high - value if at_best else 0
        return self._advised(check, abs(value - bound), fixed, abs(value - limit))

    def _advised(self, check: Check, half_width: float, fixed: float, room: float) -> Check:
        """Grow the cohort, in its present mix, until the next look's interval would fit.

        The part of the interval that comes from this cohort narrows as 1 / sqrt(n).
        """
        look, tail_at = self.look, self.scope.tail_at
        stricter = z_of(tail_at(look.next)) / z_of(tail_at(look))
        own, spare = half_width**2 - fixed**2, (room / stricter) ** 2 - fixed**2
        positives = check.positives or 0
        if fixed and spare <= 0:
            advice = "more external patients cannot settle it without a larger internal test set"
            return _changed(check, more_positives=None, advice=advice)
        if positives * own >= MOST_POSITIVES_ADVISED * spare:
            advice = "no practical number of patients would settle it"
            return _changed(check, more_positives=None, advice=advice)
        more = max(1, positives * (own / spare - 1), check.more_positives or 0)
        # Two digits are all that such a forecast deserves.
        step = 10 ** max(0, math.floor(math.log10(more)) - 1)
        more = math.ceil(more / step) * step
        advice = f"about {more:,} more positives, with negatives in step, would settle it"
        return _changed(check, more_positives=more, advice=advice)


def _changed(check: Check, **fields: Any) -> Check:
    return check.model_copy(update=fields)
