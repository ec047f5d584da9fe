"""The ledger's entries, and who holds what after them."""

from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel

from cxrgate.files import Record
from cxrgate.gates.verdict import Outcome


class Action(StrEnum):
    JUDGE = "judge"
    CHALLENGE = "challenge"
    PROMOTE = "promote"
    WITHDRAW = "withdraw"
    ROLLBACK = "rollback"


class Contender(BaseModel, frozen=True):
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


class Deed(BaseModel, frozen=True):
    action: Action
    contender: Contender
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
    deed: Deed


@dataclass
class Standing:
    champion: Contender | None = None
    challenger: Contender | None = None
    succession: list[Contender] = field(default_factory=list)
    """Every champion that was neither withdrawn nor rolled back, oldest first."""
    unproven: list[Contender] = field(default_factory=list)
    """Champions that were withdrawn for thin evidence. They still set the bar for newcomers."""
    barred_weights: set[str] = field(default_factory=set)
    judgements: list[Contender] = field(default_factory=list)
    decisions: int = 0

    @classmethod
    def after(cls, entries: Iterable[Entry]) -> Self:
        standing = cls()
        for entry in entries:
            standing._apply(entry.deed.action, entry.deed.contender)
        return standing

    def following(self, deed: Deed) -> Self:
        standing = deepcopy(self)
        standing._apply(deed.action, deed.contender)
        return standing

    @property
    def rivals(self) -> list[Contender]:
        past = [one for one in self.unproven if one.weights not in self.barred_weights]
        return list({one.bundle: one for one in (*past, *self.succession)}.values())

    @property
    def looks(self) -> Counter[str]:
        """Count, for each external cohort, the distinct attempts to pass on it."""
        attempts = {judged.basis: judged.cohorts for judged in self.judgements}
        return Counter(cohort for cohorts in attempts.values() for cohort in cohorts)

    def _apply(self, action: Action, contender: Contender) -> None:
        if action == Action.JUDGE:
            self.judgements.append(contender)
            return
        self.decisions += 1
        # A challenger was compared with the champion of its day, so any change unseats it.
        self.challenger = contender if action == Action.CHALLENGE else None
        others = [one for one in self.succession if one.bundle != contender.bundle]
        match action:
            case Action.PROMOTE:
                self.succession, self.champion = [*others, contender], contender
            case Action.WITHDRAW if self.champion and self.champion.bundle == contender.bundle:
                self.succession, self.champion = others, None
                if contender.outcome == Outcome.INSUFFICIENT:
                    self.unproven.append(contender)
            case Action.ROLLBACK:
                self.barred_weights.add(contender.weights)
                self.succession = [one for one in others if one.weights != contender.weights]
                self.champion = self.succession[-1] if self.succession else None
