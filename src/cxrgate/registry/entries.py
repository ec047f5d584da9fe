"""The ledger's entries, and who holds what after them."""

from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel

from cxrgate.gates.checks import Outcome
from cxrgate.io.files import Record


class Action(StrEnum):
    JUDGE = "judge"
    CHALLENGE = "challenge"
    PROMOTE = "promote"
    WITHDRAW = "withdraw"
    ROLLBACK = "rollback"


class ModelRef(BaseModel, frozen=True):
    """A model and its verdict, by hash: version numbers don't outlive a lost database."""

    model: str
    bundle: str
    weights: str
    verdict: str
    basis: str
    """Of the weights, data and policy behind the verdict."""
    outcome: Outcome
    findings: list[str]
    cohorts: list[str]


class Event(BaseModel, frozen=True):
    action: Action
    contender: ModelRef
    version: int | None = None
    approver: str | None = None
    reason: str | None = None


class Entry(Record):
    format_version: Literal[1] = 1
    number: int
    previous: str
    """The hash of the line before, so that an edit or a gap shows."""
    time: datetime
    actor: str
    deed: Event


@dataclass
class RegistryState:
    champion: ModelRef | None = None
    challenger: ModelRef | None = None
    succession: list[ModelRef] = field(default_factory=list)
    """Every champion that was neither withdrawn nor rolled back, oldest first."""
    unproven: list[ModelRef] = field(default_factory=list)
    """Champions that were withdrawn for thin evidence. They still set the bar for newcomers."""
    barred_weights: set[str] = field(default_factory=set)
    judgements: list[ModelRef] = field(default_factory=list)
    decisions: int = 0

    @classmethod
    def after(cls, entries: Iterable[Entry]) -> Self:
        state = cls()
        for entry in entries:
            state._apply(entry.deed.action, entry.deed.contender)
        return state

    def following(self, event: Event) -> Self:
        state = deepcopy(self)
        state._apply(event.action, event.contender)
        return state

    @property
    def baselines(self) -> list[ModelRef]:
        past = [one for one in self.unproven if one.weights not in self.barred_weights]
        return list({one.bundle: one for one in (*past, *self.succession)}.values())

    @property
    def looks(self) -> Counter[str]:
        """Count, for each external cohort, the distinct attempts to pass on it."""
        attempts = {judged.basis: judged.cohorts for judged in self.judgements}
        return Counter(cohort for cohorts in attempts.values() for cohort in cohorts)

    def _apply(self, action: Action, ref: ModelRef) -> None:
        if action == Action.JUDGE:
            self.judgements.append(ref)
            return
        self.decisions += 1
        # A challenger was compared with the champion of its day, so any change unseats it.
        self.challenger = ref if action == Action.CHALLENGE else None
        others = [one for one in self.succession if one.bundle != ref.bundle]
        match action:
            case Action.PROMOTE:
                self.succession, self.champion = [*others, ref], ref
            case Action.WITHDRAW if self.champion and self.champion.bundle == ref.bundle:
                self.succession, self.champion = others, None
                if ref.outcome == Outcome.INSUFFICIENT:
                    self.unproven.append(ref)
            case Action.ROLLBACK:
                self.barred_weights.add(ref.weights)
                self.succession = [one for one in others if one.weights != ref.weights]
                self.champion = self.succession[-1] if self.succession else None
