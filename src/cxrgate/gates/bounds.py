"""The one rule behind every gate: pass on the bound, fail on the estimate, and else wait."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from cxrgate.config.section import Finding, Name, Section
from cxrgate.evaluation.cases import Sample
from cxrgate.gates.checks import Check, Outcome
from cxrgate.stats.estimates import Estimate, NotEstimableError

type Needs = Literal["positives", "negatives", "both"]

MODEL_LABELLED = "its truth is model-labelled, and the policy does not set accept_model_labels"
# Past this, "more patients" is no advice: the estimate is all but on the limit.
MOST_POSITIVES_ADVISED = 100_000


class Scope(Section):
    """The keys of a policy that every gate reads: what is judged, and on how much."""

    findings: list[Finding] = Field(min_length=1)
    cohorts: dict[Finding, Annotated[list[Name], Field(min_length=1)]] = Field(default_factory=dict)
    min_positives: PositiveInt = 50
    min_negatives: PositiveInt | None = None
    accept_model_labels: bool = False


@dataclass(frozen=True)
class CheckBuilder:
    """A check in the making: which gate is asked about which patients."""

    gate: str
    finding: str
    cohort: str
    sample: Sample
    scope: Scope
    needs: Needs = "both"

    def counted(self) -> Check:
        """Pass if there are enough patients."""
        counts = self.sample.counts()
        positives, negatives = counts["patients_pos"], counts["patients_neg"]
        wanted = {
            "positives": (positives, self.scope.min_positives),
            "negatives": (negatives, self.scope.min_negatives or self.scope.min_positives),
        }
        lacking = {
            kind: least - count
            for kind, (count, least) in wanted.items()
            if self.needs in (kind, "both") and count < least
        }
        reason = f"{positives:,} positive and {negatives:,} negative patients"
        if lacking:
            more = " and ".join(f"{count:,} more {kind}" for kind, count in lacking.items())
            reason += f"; it needs at least {more}"
        return Check(
            gate=self.gate,
            finding=self.finding,
            cohort=self.cohort,
            outcome=Outcome.INSUFFICIENT if lacking else Outcome.PASS,
            reason=reason,
            positives=positives,
            negatives=negatives,
            more_positives=lacking.get("positives"),
        )

    def unanswered(self, reason: str) -> Check:
        return self.counted().model_copy(update={"outcome": Outcome.INSUFFICIENT, "reason": reason})

    def above(self, floor: float, figure: str, estimator: Callable[[], Estimate]) -> Check:
        return self._bounded(floor, figure, estimator, "floor")

    def below(self, ceiling: float, figure: str, estimator: Callable[[], Estimate]) -> Check:
        return self._bounded(ceiling, figure, estimator, "ceiling")

    def _bounded(
        self, limit: float, figure: str, estimator: Callable[[], Estimate], side: str
    ) -> Check:
        counted = self.counted().model_copy(update={"figure": figure, "limit": limit, "side": side})
        try:
            estimate = estimator()
            value, bound = estimate.value, estimate.low if side == "floor" else estimate.high
            if not math.isfinite(value + bound):
                raise NotEstimableError("too few patients for a bound")
        except NotEstimableError as error:
            reason = f"the {figure} cannot be estimated: {error}"
            return counted.model_copy(update={"outcome": Outcome.INSUFFICIENT, "reason": reason})

        sign, good, bad = (1, "above", "below") if side == "floor" else (-1, "below", "above")
        said, more = f"{figure} {value:.3f}", counted.more_positives
        if counted.outcome != Outcome.PASS:
            outcome, reason = Outcome.INSUFFICIENT, f"{said}, on only {counted.reason}"
        elif sign * bound > sign * limit:
            outcome, reason = Outcome.PASS, f"{said}, bound {bound:.3f}, is {good} {limit:g}"
        elif sign * value < sign * limit:
            outcome, reason = Outcome.FAIL, f"{said} is {bad} {limit:g}"
        else:
            more = _more_positives(counted.positives or 0, value - bound, value - limit)
            advice = f"about {more:,} more positives would" if more else "no practical number would"
            outcome = Outcome.INSUFFICIENT
            reason = (
                f"{said}, but its bound {bound:.3f} is not {good} {limit:g}; {advice} settle it"
            )
        numbers = {"estimate": value, "bound": bound, "more_positives": more}
        return counted.model_copy(update={"outcome": outcome, "reason": reason, **numbers})


def _more_positives(positives: int, half_width: float, room: float) -> int | None:
    """Grow the cohort, in its present mix, until the interval fits. It narrows as 1 / sqrt(n)."""
    if positives * half_width**2 >= MOST_POSITIVES_ADVISED * room**2:
        return None
    more = max(1, positives * ((half_width / room) ** 2 - 1))
    # Two digits are all that such a forecast deserves.
    step = 10 ** max(0, math.floor(math.log10(more)) - 1)
    return math.ceil(more / step) * step
