"""`Verdict`: what a policy's gates found for one model, as it is stored."""

import json
import math
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, Literal, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, computed_field, model_validator

from cxrgate.data.files import Record, hash_text
from cxrgate.data.tables import INTERNAL, Schema, conform
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.figures import ALPHA
from cxrgate.migrations.verdict import migrate_verdict

POOLED = "pooled"
"""The cohort name under which a policy's small hospitals are judged together."""
NOT_APPLIED = "not applied"
NO_PERFORMANCE_GATE = "performance"
# All later looks share this, so that no number of them takes a false pass above 3.5%.
ALPHA_OF_LATER_LOOKS = 0.01
CHECKS: Schema = (
    dict.fromkeys(["gate", "finding", "cohort", "outcome", "reason", "figure"], "str")
    | dict.fromkeys(["estimate", "bound", "limit"], "float64")
    | {"side": "str"}
    | dict.fromkeys(["positives", "negatives", "more_positives", "more_reads"], "Int64")
    | {"site": "str", "code": "str"}
)

type Side = Literal["floor", "ceiling"]


class Outcome(StrEnum):
    """Best first. A verdict takes the worst outcome of its checks."""

    PASS = "pass"
    INSUFFICIENT = "insufficient evidence"
    FAIL = "fail"

    @property
    def severity(self) -> int:
        return list(Outcome).index(self)


class Look(BaseModel):
    """Which time it is that a cohort is judged on, and for how many models at once.

    Each try at a gate is another chance for a model that is exactly at the limit to pass by luck.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    number: PositiveInt = 1
    candidates: PositiveInt = 1

    @property
    def next(self) -> "Look":
        return Look(number=self.number + 1, candidates=self.candidates)

    @property
    def alpha(self) -> float:
        """The one-sided error of each bound: Bonferroni's, of a share that falls with each look."""
        # The sum of 1 / ((j - 1) j) over j = 2, 3, ... is 1.
        later = self.number > 1 and ALPHA_OF_LATER_LOOKS / ((self.number - 1) * self.number)
        return (later or ALPHA) / self.candidates


class Check(BaseModel, frozen=True):
    """One gate, applied to one finding on one cohort. Counts are of patients."""

    gate: str
    finding: str | None
    cohort: str | None
    site: str | None = None
    """Set if it is about one site of the cohort."""
    outcome: Outcome
    why: Message
    waiver: str | None = None
    """The waiver that would lift it, if it is a doubt that a policy may answer with a reason."""
    quantity: Message | None = None
    """What `estimate` is of."""
    estimate: float | None = None
    bound: float | None = None
    limit: float | None = None
    side: Side | None = None
    positives: int | None = None
    negatives: int | None = None
    more_positives: int | None = None
    more_reads: int | None = None
    """In place of `more_positives`, for a sample with a design."""
    advice: Message | None = None
    """What could settle it."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reason(self) -> str:
        return "; ".join(str(part) for part in (self.why, self.advice) if part)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def figure(self) -> str | None:
        return self.quantity.text if self.quantity else None

    @property
    def passed(self) -> bool:
        return self.outcome == Outcome.PASS

    @property
    def tests_nothing(self) -> bool:
        """Whether it passed only because these films could not have failed it."""
        return self.why.is_a(Say.COLUMN_CONSTANT)

    @property
    def place(self) -> str | None:
        return f"{self.cohort} ({self.site})" if self.site else self.cohort

    @property
    def misses_its_limit(self) -> bool:
        """Whether the estimate is on the wrong side, on however few patients."""
        if self.estimate is None or self.limit is None:
            return self.outcome == Outcome.FAIL
        return self.estimate < self.limit if self.side == "floor" else self.estimate > self.limit

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def without_advice(self) -> Self:
        return self.but(more_positives=None, more_reads=None, advice=None)


def worst(checks: Iterable[Check]) -> Check:
    """Take the worst outcome, then the bound furthest on the wrong side, then the fewest cases."""

    def badness(check: Check) -> tuple[int, float, int]:
        shortfall = -math.inf if check.tests_nothing else math.inf
        if check.bound is not None and check.limit is not None:
            shortfall = (check.limit - check.bound) * (1 if check.side == "floor" else -1)
        return check.outcome.severity, shortfall, -(check.positives or 0)

    return max(checks, key=badness)


class StoredPolicy(BaseModel, frozen=True, extra="allow"):
    """Every key of the policy with the value that it had, which no later default changes."""

    findings: list[str]
    min_positives: int
    min_negatives: int | None = None
    auc_floor: float | None = None
    pool: list[str] | None = None
    approvers: list[str] = []


class Verdict(Record):
    format_version: Literal[1, 2, 3] = 3
    verdict: Outcome
    checks: list[Check]
    skipped: dict[str, Message]
    """The gates that were not applied, and why."""
    notes: list[Message] = Field(default_factory=list)
    """What was waived, left out or assumed. No note changes the outcome."""
    policy: StoredPolicy
    subject: dict[str, str]
    """Hashes of what was judged, so that a verdict cannot vouch for anything else."""
    basis: str
    """A hash of the subject and the policy together."""
    look: Look = Look()
    alpha: float = ALPHA
    """The chance that each of its bounds errs."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def not_applied(self) -> dict[str, str]:
        return {gate: why.text for gate, why in self.skipped.items()}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def caveats(self) -> list[str]:
        return [note.text for note in self.notes]

    @property
    def passed(self) -> bool:
        return self.verdict == Outcome.PASS

    @property
    def cohorts(self) -> list[str]:
        """The external cohorts that were looked at."""
        named = {check.cohort for check in self.checks if check.cohort}
        return sorted(named - {INTERNAL, *([POOLED] if self.policy.pool else [])})

    @property
    def headline(self) -> str:
        """Say how many gates were applied, so that a pass is not taken for more than it is."""
        tested = {check.gate for check in self.checks if not check.tests_nothing}
        applied = tested - {NO_PERFORMANCE_GATE}
        unmet = applied & {check.gate for check in self.checks if check.outcome == self.verdict}
        run = "1 test that was run" if len(applied) == 1 else f"{len(applied)} tests that were run"
        if not applied:
            said = "No test was run."
        elif self.passed or not unmet:
            but = "" if self.passed else ", but a finding's performance went untested"
            said = f"Passed {'the' if len(applied) < 3 else 'all'} {run}{but}."
        else:
            verb = "Failed" if self.verdict == Outcome.FAIL else "Not yet shown to pass"
            said = f"{verb} {f'{len(unmet)} of ' * (len(applied) > 1)}the {run}."
        skipped = len(self.skipped) + len({check.gate for check in self.checks} - tested)
        return said + (f" {skipped} {'was' if skipped == 1 else 'were'} not run." * bool(skipped))

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each check, and then one for each gate that was not applied."""
        rows = [check.model_dump(mode="json") | {"code": check.why.code} for check in self.checks]
        rows += [
            {"gate": gate, "outcome": NOT_APPLIED, "reason": why.text, "code": why.code}
            for gate, why in self.skipped.items()
        ]
        return conform(rows, CHECKS)

    @model_validator(mode="before")
    @classmethod
    def _read_any_version(cls, stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        # The words are in the file for those who read it without cxrgate.
        current = migrate_verdict(stored)
        return {
            key: value for key, value in current.items() if key not in cls.model_computed_fields
        }


def basis_of(subject: Mapping[str, str], settings: Mapping[str, object]) -> str:
    """Hash the weights, the data and a policy's resolved settings together."""
    return hash_text(json.dumps([dict(subject), dict(settings)], sort_keys=True))
