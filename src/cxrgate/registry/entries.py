"""The ledger's entries, and who holds what after them."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, JsonValue

from cxrgate.data.files import Record
from cxrgate.gates.verdict import Look, Outcome
from cxrgate.migrations.verdict import without_defaults
from cxrgate.registry.films import Films, Sketch

type Settings = dict[str, JsonValue]


def settings_of(policy: BaseModel) -> Settings:
    return without_defaults(policy.model_dump(mode="json"))


class Action(StrEnum):
    JUDGE = "judge"
    CHALLENGE = "challenge"
    PROMOTE = "promote"
    CONFIRM = "confirm"
    WITHDRAW = "withdraw"
    ROLLBACK = "rollback"
    ALARM = "alarm"


class Round(BaseModel, frozen=True):
    """One look: the weights that a run judged on some films for the first time."""

    number: int
    weights: tuple[str, ...]
    films: str | None = None
    """A hash of them all, if the round was recorded with one."""

    @property
    def look(self) -> Look:
        return Look(number=self.number, candidates=len(self.weights))


class Context(BaseModel, frozen=True):
    """What later runs need to know of a judgement, and cannot read from its hashes."""

    policy: Settings
    films: dict[str, Sketch]
    round: Round
    recipe: str
    """A hash that every retraining on the same recipe and data shares."""
    ingested: str
    """A hash of all the cohorts' tables, before the split."""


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
    context: Context | None = None
    """None in version 1, where a cohort can be known only by its name."""

    @property
    def title(self) -> str:
        return f"{self.model}, weights {self.weights[:12]}"

    def saw_any_of(self, films: Films) -> bool:
        if self.context is None:
            return not set(self.cohorts).isdisjoint(films)
        sketches = self.context.films.values()
        return any(one.overlaps(sketch) for one in films.values() for sketch in sketches)

    def saw_all_of(self, films: Films) -> bool:
        if self.context is None:
            return set(self.cohorts) >= set(films)
        seen = {sketch.sha256 for sketch in self.context.films.values()}
        return all(one.sha256 in seen for one in films.values())

    def saw_exactly(self, films: Films) -> bool:
        return self.saw_all_of(films) and len(self.cohorts) == len(films)


class Event(BaseModel, frozen=True):
    action: Action
    contender: ModelRef
    version: int | None = None
    approver: str | None = None
    reason: str | None = None
    trial: bool = False
    """Whether a judgement was made under `dvc exp run`, with no power over the aliases."""
    vacates: bool = False
    """Whether a rollback left the alias empty until the champion before is judged again."""


class Entry(Record):
    format_version: Literal[1, 2] = 2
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
    """Every champion that was neither withdrawn nor rolled back, oldest first, as last judged."""
    withdrawn: list[ModelRef] = field(default_factory=list)
    """Champions that stopped passing. They may still set the bar for newcomers."""
    rollbacks: list[Event] = field(default_factory=list)
    approvals: list[ModelRef] = field(default_factory=list)
    """Each verdict on which a model has held the `champion` alias, oldest first."""
    judgements: list[Entry] = field(default_factory=list)
    alarms: list[Event] = field(default_factory=list)
    is_vacated: bool = False
    decisions: int = 0

    @classmethod
    def after(cls, entries: Iterable[Entry]) -> Self:
        state = cls()
        for entry in entries:
            if entry.deed.action == Action.JUDGE:
                state.judgements.append(entry)
            elif entry.deed.action == Action.ALARM:
                state.alarms.append(entry.deed)
            else:
                state._apply(entry.deed)
        return state

    def following(self, decision: Event) -> Self:
        state = copy(self)
        state._apply(decision)
        return state

    def alarms_on(self, ref: ModelRef) -> list[str]:
        return [str(one.reason) for one in self.alarms if one.contender.weights == ref.weights]

    @property
    def barred_weights(self) -> set[str]:
        return {event.contender.weights for event in self.rollbacks}

    @property
    def judged(self) -> list[ModelRef]:
        return [entry.deed.contender for entry in self.judgements]

    @property
    def heir(self) -> ModelRef | None:
        """The former champion that a rollback has left waiting to be judged again."""
        return self.succession[-1] if self.is_vacated and self.succession else None

    @property
    def holders(self) -> list[ModelRef]:
        """All that hold an alias, or could after a rollback."""
        return [*self.succession, *filter(None, [self.challenger])]

    def _apply(self, event: Event) -> None:
        """Lists are replaced and never changed, so that `following` can share them."""
        ref = event.contender
        self.decisions += 1
        # A challenger was compared with the champion of its day, so any change unseats it.
        self.challenger = ref if event.action == Action.CHALLENGE else None
        others = [one for one in self.succession if one.weights != ref.weights]
        is_champion = self.champion is not None and self.champion.weights == ref.weights
        match event.action:
            case Action.PROMOTE:
                self.succession = [*others, ref]
                self.withdrawn = [one for one in self.withdrawn if one.weights != ref.weights]
                self._crown(ref)
            case Action.CONFIRM:
                self.succession = [one if one in others else ref for one in self.succession]
                if is_champion or self.heir == ref:
                    self._crown(ref)
            # With a pass, it is a challenger that leaves.
            case Action.WITHDRAW if ref.outcome != Outcome.PASS:
                leavers = [one for one in self.succession if one not in others]
                self.succession, self.withdrawn = others, [*self.withdrawn, *leavers]
                self.champion = None if is_champion else self.champion
            case Action.ROLLBACK:
                self.succession, self.rollbacks = others, [*self.rollbacks, event]
                self.champion, self.is_vacated = None, event.vacates
                if others and not event.vacates:
                    self._crown(others[-1])

    def _crown(self, ref: ModelRef) -> None:
        self.champion, self.approvals, self.is_vacated = ref, [*self.approvals, ref], False
