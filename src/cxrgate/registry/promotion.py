"""Decide who holds `champion` and `challenger`: by verdict, by approval, or by rollback.

Each decision is one ledger entry. Whatever comes before it can be repeated, and whatever comes
after it follows from the ledger, so a process may die at any point.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from cxrgate.errors import InputError
from cxrgate.gates.checks import Outcome
from cxrgate.registry import aliases, archive
from cxrgate.registry.candidates import Candidate
from cxrgate.registry.connection import despite_races
from cxrgate.registry.entries import Action, Event, ModelRef, RegistryState
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.publication import publish


@dataclass(frozen=True)
class Promotion:
    versions: dict[str, int]
    events: list[Event]
    state: RegistryState
    was_overtaken: bool
    """Whether another process decided first, which made this one's comparisons stale."""


def record_judgement(ledger: Ledger, ref: ModelRef) -> None:
    def if_new(state: RegistryState) -> Event | None:
        seen = {(judged.basis, judged.outcome) for judged in state.judgements}
        is_new = (ref.basis, ref.outcome) not in seen
        return Event(action=Action.JUDGE, contender=ref) if is_new else None

    ledger.append(if_new)


def promote(
    ledger: Ledger, candidates: Sequence[Candidate], *, judged_on: RegistryState
) -> Promotion:
    """Register every candidate, and crown the passing one that did best on validation data."""
    versions = {
        one.name: int(
            despite_races(partial(publish, ledger.connection, one, one.contender)).version
        )
        for one in candidates
    }
    events: list[Event] = []
    state = judged_on
    # A champion that no longer passes may leave, and a challenger then enter.
    while event := _choose(candidates, versions, state):
        if event.action != Action.WITHDRAW:
            (chosen,) = (one for one in candidates if one.name == event.contender.model)
            archive.keep(ledger, chosen)
        if not ledger.append(partial(_unless_overtaken, event, state)):
            return Promotion(versions, events, aliases.align(ledger), was_overtaken=True)
        events.append(event)
        state = state.following(event)
    return Promotion(versions, events, aliases.align(ledger), was_overtaken=False)


def approve(
    ledger: Ledger, *, approver: str, reason: str | None, basis_of: Callable[[str], str]
) -> RegistryState:
    """Crown the challenger. `basis_of` hashes today's weights, data and policy for a model."""

    def crown(state: RegistryState) -> Event:
        if (challenger := state.challenger) is None:
            raise InputError("No challenger is waiting. See `cxrgate registry status`.")
        if basis_of(challenger.model) != challenger.basis:
            raise InputError(
                f"The weights, data or policy have changed since {challenger.model} passed.\n"
                "Run `dvc repro`, read the new dossier, and approve again."
            )
        return Event(
            action=Action.PROMOTE,
            contender=challenger,
            version=aliases.version_of(ledger, challenger),
            approver=approver,
            reason=reason,
        )

    ledger.append(crown)
    return aliases.align(ledger)


def roll_back(ledger: Ledger, *, reason: str) -> RegistryState:
    """Bar the champion's weights for good, and restore the champion before it, if any."""
    meant = ledger.state().champion

    def bar(state: RegistryState) -> Event:
        if meant is None:
            raise InputError("There is no champion to roll back.")
        if state.champion != meant:
            raise InputError("The champion has just changed. See `cxrgate registry status`.")
        version = aliases.version_of(ledger, meant)
        return Event(action=Action.ROLLBACK, contender=meant, version=version, reason=reason)

    ledger.append(bar)
    return aliases.align(ledger)


def _unless_overtaken(event: Event, expected: RegistryState, state: RegistryState) -> Event | None:
    return event if state.decisions == expected.decisions else None


def _choose(
    candidates: Sequence[Candidate], versions: dict[str, int], state: RegistryState
) -> Event | None:
    def holds(holder: ModelRef | None, candidate: Candidate) -> bool:
        return holder is not None and holder.bundle == candidate.bundle_sha256

    def event(action: Action, candidate: Candidate) -> Event:
        return Event(action=action, contender=candidate.contender, version=versions[candidate.name])

    eligible = [
        one
        for one in candidates
        if one.verdict.verdict == Outcome.PASS
        and one.manifest.weights_sha256 not in state.barred_weights
    ]
    best = max(
        eligible,
        key=lambda one: (one.manifest.merit, holds(state.champion, one)),
        default=None,
    )
    # First, so that no rollback can bring back a champion that has stopped passing.
    for one in candidates:
        if holds(state.champion, one) and one.verdict.verdict != Outcome.PASS:
            return event(Action.WITHDRAW, one)
    if best and not holds(state.champion, best):
        if not best.verdict.policy.approvers:
            return event(Action.PROMOTE, best)
        return None if state.challenger == best.contender else event(Action.CHALLENGE, best)
    if state.challenger:
        return Event(action=Action.WITHDRAW, contender=state.challenger)
    return None
