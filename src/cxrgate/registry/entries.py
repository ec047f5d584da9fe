"""The ledger's entries, and the registry's state after them. Nothing here reads or writes."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from heapq import nsmallest
from typing import Any, Literal, Self

from pydantic import BaseModel, JsonValue, model_validator

from cxrgate.data.files import Record, hash_text
from cxrgate.gates.verdict import Look, Outcome
from cxrgate.migrations.ledger import migrate_entry

SKETCH_SIZE = 64
HASH_DIGITS = 12

type Settings = dict[str, JsonValue]
type Aucs = dict[str, dict[str, float]]
"""One model's, by finding and then by external cohort."""


class Sketch(BaseModel, frozen=True):
    """What the ledger keeps of a cohort: a bottom-k sketch (Cohen and Kaplan 2007)."""

    sha256: str
    """Of all its films' pixels."""
    sample: str
    """The smallest of its films' hashes, with spaces between them."""
    labels: dict[str, str] = {}
    """For each finding, a hash of all the films' labels."""


@dataclass(frozen=True)
class FilmHashes:
    """Recognises a cohort by its films, whatever it is called and however it has grown."""

    sha256: str
    hashes: frozenset[str]
    labels: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, pixels: Iterable[str], files: Iterable[str] = ()) -> Self:
        """Take both hashes: the pixels' outlives a change of tags, and the file's of decoder."""
        distinct = sorted(set(pixels))
        short = frozenset(digest[:HASH_DIGITS] for digest in (*distinct, *files))
        return cls(hash_text("".join(distinct)), short)

    @classmethod
    def sampled_by(cls, sketch: Sketch) -> Self:
        return cls(sketch.sha256, frozenset(sketch.sample.split()))

    @property
    def sketch(self) -> Sketch:
        sample = " ".join(nsmallest(SKETCH_SIZE, self.hashes))
        return Sketch(sha256=self.sha256, sample=sample, labels=dict(self.labels))

    def relabelled_since(self, sketch: Sketch) -> set[str]:
        """Give the findings whose labels differ, on exactly the same films."""
        shared = self.labels.keys() & sketch.labels.keys() if self.sha256 == sketch.sha256 else ()
        return {finding for finding in shared if self.labels[finding] != sketch.labels[finding]}

    def overlaps(self, sketch: Sketch) -> bool:
        return self.sha256 == sketch.sha256 or not self.hashes.isdisjoint(sketch.sample.split())


type Films = Mapping[str, FilmHashes]
"""Those of each external cohort that the policy gates, by its present name."""


class Action(StrEnum):
    JUDGE = "judge"
    CHALLENGE = "challenge"
    PROMOTE = "promote"
    CONFIRM = "confirm"
    WITHDRAW = "withdraw"
    ROLLBACK = "rollback"
    RETIRE = "retire"
    ALARM = "alarm"


class Approval(BaseModel, frozen=True):
    """What a verdict covers. If it is a pass, a champion may make calls within these limits."""

    findings: list[str]
    boxes: list[str] = []
    """The findings whose boxes passed the localisation gate."""
    ages: tuple[int, int] | None = None
    """The youngest and oldest on the external films, in whole years. None if not recorded."""
    views: list[str] | None = None
    """Those of the external films, such as "PA". None if not recorded."""


class Round(BaseModel, frozen=True):
    """One look: the weights that a run tried on some films."""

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
    """Every key with the value that it had, defaults too."""
    films: dict[str, Sketch]
    round: Round
    recipe: str
    """A hash that every retraining on the same recipe and data shares."""
    ingested: str
    """A hash of all the cohorts' tables, before the split."""
    failed_at: list[str] = []
    """The cohorts on which one of its figures missed a limit."""
    ranks: dict[str, str] = {}
    """For each finding, a hash that is nearly the same for scores that rank the films alike."""
    tested_on: str = ""
    """A hash of the external cohorts, labels and all. AUCs under one hash can be compared."""
    aucs: dict[str, Aucs] = {}
    """Its own, and those of the champions that it was compared with, by their weights."""


class ModelRef(BaseModel, frozen=True):
    """A model and its verdict, by hash: version numbers don't outlive a lost database."""

    model: str
    bundle: str
    weights: str
    verdict: str
    basis: str
    """Of the weights, data and policy behind the verdict."""
    outcome: Outcome
    approval: Approval
    cohorts: list[str]
    context: Context | None = None
    """None in version 1, where a cohort can be known only by its name."""

    @property
    def title(self) -> str:
        return f"{self.model}, weights {self.weights[:12]}"

    @property
    def findings(self) -> list[str]:
        return self.approval.findings

    @property
    def passed(self) -> bool:
        return self.outcome == Outcome.PASS

    def saw_any_of(self, films: Films) -> bool:
        if self.context is None:
            return not set(self.cohorts).isdisjoint(films)
        sketches = self.context.films.values()
        return any(cohort.overlaps(sketch) for cohort in films.values() for sketch in sketches)

    def saw_exactly(self, films: Films) -> bool:
        if self.context is None:
            return set(self.cohorts) == set(films)
        seen = sorted(sketch.sha256 for sketch in self.context.films.values())
        return seen == sorted(cohort.sha256 for cohort in films.values())


class Event(BaseModel, frozen=True):
    action: Action
    ref: ModelRef
    version: int | None = None
    approver: str | None = None
    reason: str | None = None
    trial: bool = False
    """Whether a judgement was made under `dvc exp run`, as earlier releases did."""
    vacates: bool = False
    """Whether a rollback left the alias empty until the previous champion is judged again."""


class Entry(Record):
    format_version: Literal[1, 2, 3] = 3
    number: int
    previous: str
    """The hash of the line before, so that an edit or a gap shows."""
    time: datetime
    actor: str
    event: Event

    @model_validator(mode="before")
    @classmethod
    def _read_any_version(cls, stored: Any) -> Any:
        return migrate_entry(stored)


@dataclass
class RegistryState:
    """Who holds what. No list in it is ever changed, so states may share them."""

    champion: ModelRef | None = None
    challenger: ModelRef | None = None
    champions: list[ModelRef] = field(default_factory=list)
    """The champion and those that a rollback may restore, oldest first, as last judged."""
    withdrawn: list[ModelRef] = field(default_factory=list)
    """Champions that stopped passing. They may still set the bar for candidates."""
    rollbacks: list[Entry] = field(default_factory=list)
    retirements: list[Event] = field(default_factory=list)
    """Those since one champion last replaced another."""
    approvals: list[ModelRef] = field(default_factory=list)
    """Each verdict on which a model has held the `champion` alias, oldest first."""
    judgements: list[Entry] = field(default_factory=list)
    alarms: list[Event] = field(default_factory=list)
    barred_weights: frozenset[str] = frozenset()
    is_vacated: bool = False
    decisions: int = 0

    def after(self, entries: Iterable[Entry]) -> Self:
        state = copy(self)
        state.judgements = list(self.judgements)
        for entry in entries:
            if entry.event.action == Action.JUDGE:
                state.judgements.append(entry)
            elif entry.event.action == Action.ALARM:
                state.alarms = [*state.alarms, entry.event]
            else:
                state._apply(entry.event)
            if entry.event.action == Action.ROLLBACK:
                state.rollbacks = [*state.rollbacks, entry]
        return state

    def following(self, decision: Event) -> Self:
        """Give the state that a decision would lead to, before it is recorded."""
        state = copy(self)
        state._apply(decision)
        return state

    def is_champion(self, weights: str) -> bool:
        return self.champion is not None and self.champion.weights == weights

    def alarms_on(self, ref: ModelRef) -> list[str]:
        return [str(alarm.reason) for alarm in self.alarms if alarm.ref.weights == ref.weights]

    @property
    def judged(self) -> list[ModelRef]:
        return [entry.event.ref for entry in self.judgements]

    @property
    def awaited(self) -> ModelRef | None:
        """The previous champion, if a rollback has left it waiting to be judged again."""
        return self.champions[-1] if self.is_vacated and self.champions else None

    @property
    def holders(self) -> list[ModelRef]:
        """All that hold an alias, or could after a rollback."""
        return [*self.champions, *filter(None, [self.challenger])]

    def _apply(self, event: Event) -> None:
        ref, was_champion = event.ref, self.is_champion(event.ref.weights)
        self.decisions += 1
        # A challenger was compared with the champion of its day, so any change unseats it.
        self.challenger = ref if event.action == Action.CHALLENGE else None
        others = _without(self.champions, ref)
        match event.action:
            case Action.PROMOTE:
                self.retirements = [] if self.champion and not was_champion else self.retirements
                self.champions, self.withdrawn = [*others, ref], _without(self.withdrawn, ref)
                self._promote(ref)
            case Action.CONFIRM:
                self.champions = [
                    ref if held.weights == ref.weights else held for held in self.champions
                ]
                if was_champion or self.awaited == ref:
                    self._promote(ref)
            # With a pass, it is a challenger that leaves.
            case Action.WITHDRAW if not ref.passed:
                leavers = [held for held in self.champions if held.weights == ref.weights]
                self.champions, self.withdrawn = others, [*self.withdrawn, *leavers]
                self.champion = None if was_champion else self.champion
            case Action.RETIRE | Action.ROLLBACK:
                self.champions, self.withdrawn = others, _without(self.withdrawn, ref)
                self.champion = None if was_champion else self.champion
        if event.action == Action.RETIRE:
            self.retirements = [*self.retirements, event]
        if event.action == Action.ROLLBACK:
            self.barred_weights |= {ref.weights}
            if was_champion:
                self.is_vacated = event.vacates
                if others and not event.vacates:
                    self._promote(others[-1])

    def _promote(self, ref: ModelRef) -> None:
        self.champion, self.approvals, self.is_vacated = ref, [*self.approvals, ref], False


def _without(refs: list[ModelRef], ref: ModelRef) -> list[ModelRef]:
    return [other for other in refs if other.weights != ref.weights]
