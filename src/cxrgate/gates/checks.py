"""One line of a verdict."""

import math
from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, Field


class Outcome(StrEnum):
    """Best first. A verdict takes the worst outcome of its checks."""

    PASS = "pass"
    INSUFFICIENT = "insufficient evidence"
    FAIL = "fail"

    @property
    def severity(self) -> int:
        return list(Outcome).index(self)


class Check(BaseModel):
    """One gate, applied to one finding on one cohort. Counts are of patients."""

    gate: str
    finding: str | None
    cohort: str | None
    outcome: Outcome
    reason: str
    figure: str | None = None
    estimate: float | None = None
    bound: float | None = None
    limit: float | None = None
    side: Literal["floor", "ceiling"] | None = None
    positives: int | None = None
    negatives: int | None = None
    more_positives: int | None = None
    advice: str | None = Field(default=None, exclude=True)
    """What could settle it. Only the whole verdict shows whether that is worth saying."""

    @property
    def misses_its_limit(self) -> bool:
        """Whether the estimate is on the wrong side, on however few patients."""
        if self.estimate is None or self.limit is None:
            return self.outcome == Outcome.FAIL
        return self.estimate < self.limit if self.side == "floor" else self.estimate > self.limit

    def with_advice(self) -> Self:
        reason = "; ".join(filter(None, [self.reason, self.advice]))
        return self.model_copy(update={"reason": reason, "advice": None})

    def without_advice(self) -> Self:
        return self.model_copy(update={"more_positives": None, "advice": None})

    @classmethod
    def thin(cls, gate: str, finding: str, reason: str, cohort: str | None = None) -> Self:
        """Stand in for a check that there is nothing to make on."""
        outcome = Outcome.INSUFFICIENT
        return cls(gate=gate, finding=finding, cohort=cohort, outcome=outcome, reason=reason)


def worst(checks: Iterable[Check]) -> Check:
    """Take the worst outcome, then the bound furthest on the wrong side, then the fewest cases."""

    def shortfall(check: Check) -> float:
        if check.bound is None or check.limit is None:
            return math.inf
        return check.limit - check.bound if check.side == "floor" else check.bound - check.limit

    return max(
        checks, key=lambda one: (one.outcome.severity, shortfall(one), -(one.positives or 0))
    )
