"""Decide who holds `champion` and `challenger`: by verdict, by approval, or by rollback.

Each decision is one ledger entry. Whatever comes before it can be repeated, and whatever comes
after it follows from the ledger, so a process may die at any point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from cxrgate.errors import InputError
from cxrgate.gates.verdict import Outcome
from cxrgate.registry import aliases, archive
from cxrgate.registry.candidates import Judged
from cxrgate.registry.connection import despite_races
from cxrgate.registry.entries import Action, Event, ModelRef, RegistryState
from cxrgate.registry.judging import Judgements
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.publication import publish, tag_verdict

LOST = "its weights are lost, or its scores on today's films are, so it cannot be judged again"


@dataclass(frozen=True)
class Promotion:
    versions: dict[str, int]
    events: list[Event]
    state: RegistryState
    was_overtaken: bool = False
    """Whether another process decided first, which made this one's comparisons stale."""


def register_trial(ledger: Ledger, judged: Judgements) -> Promotion:
    """Register every model. Nothing that is served, or could be, changes in any way."""
    held = {ref.weights for ref in judged.state.holders}
    versions = {
        one.name: _publish(ledger, one, is_aside=one.weights in held) for one in judged.models
    }
    return Promotion(versions, [], ledger.state)


def promote(ledger: Ledger, judged: Judgements) -> Promotion:
    """Register every model, and crown the passing one that did best on validation data."""
    own = {(one.name, one.bundle_sha256) for one in judged.models}
    for one in judged.incumbents:
        _publish(ledger, one, is_aside=(one.name, one.bundle_sha256) in own)
    versions = {one.name: _publish(ledger, one) for one in judged.models}
    events: list[Event] = []
    state = judged.state
    # Incumbents come first, so that no rollback can bring back one that has stopped passing.
    for decide in (_review, _contest):
        while event := decide(judged, state):
            if not _enact(ledger, judged, event, state):
                return Promotion(versions, events, aliases.align(ledger), was_overtaken=True)
            events.append(event)
            state = state.following(event)
    for one in judged.models:
        if state.challenger == one.ref:
            archive.keep(ledger, one)
    return Promotion(versions, events, aliases.align(ledger))


def approve(
    ledger: Ledger, *, approver: str, reason: str | None, is_current: Callable[[ModelRef], bool]
) -> RegistryState:
    """Crown the challenger, if it passed on today's weights, data and policy."""

    def crown(state: RegistryState) -> Event:
        if (challenger := state.challenger) is None:
            raise InputError("No challenger is waiting. See `cxrgate registry status`.")
        if not is_current(challenger):
            raise InputError(
                f"The weights, data or policy have changed since {challenger.model} passed.\n"
                "Run `dvc repro`, read the new dossier, and approve again."
            )
        return Event(
            action=Action.PROMOTE,
            ref=challenger,
            version=aliases.version_of(ledger, challenger),
            approver=approver,
            reason=reason,
        )

    ledger.append(lambda state: [crown(state)])
    return aliases.align(ledger)


def roll_back(
    ledger: Ledger,
    *,
    reason: str,
    is_current: Callable[[ModelRef], bool],
    scores_alike: Callable[[str, str], bool] = lambda *_: False,
) -> RegistryState:
    """Bar the champion's weights for good. Restore the one before, if it passed today's terms."""
    meant = ledger.state.champion

    def bar(state: RegistryState) -> Event:
        if meant is None:
            raise InputError(
                "There is no champion to roll back.\n"
                "If a server has one, set MLFLOW_TRACKING_URI to it."
            )
        if state.champion != meant:
            raise InputError("The champion has just changed. See `cxrgate registry status`.")
        before = state.champions[:-1]
        # The same model may have been crowned before under another hash. Those go first.
        twin = next((one for one in before if scores_alike(one.weights, meant.weights)), None)
        return Event(
            action=Action.ROLLBACK,
            ref=twin or meant,
            version=aliases.version_of(ledger, twin or meant),
            reason=reason,
            vacates=not twin and bool(before) and not is_current(before[-1]),
        )

    ledger.append(lambda state: [bar(state)])
    while ledger.state.champion == meant:
        ledger.append(lambda state: [bar(state)])
    return aliases.align(ledger)


def _publish(ledger: Ledger, one: Judged, *, is_aside: bool = False) -> int:
    return int(despite_races(partial(publish, ledger.connection, one, is_aside=is_aside)).version)


def _enact(ledger: Ledger, judged: Judgements, event: Event, expected: RegistryState) -> bool:
    """Record a decision, unless another process has made one since the `expected` state."""
    ref = event.ref
    if event.action in (Action.PROMOTE, Action.CHALLENGE):
        archive.keep(ledger, next(one for one in judged.models if one.name == ref.model))
    if ref.outcome != Outcome.PASS:
        for leaver in (one for one in expected.champions if one.weights == ref.weights):
            tag_verdict(ledger.connection, leaver.model_copy(update={"outcome": ref.outcome}))
    event = event.model_copy(update={"version": aliases.version_of(ledger, ref)})
    return bool(ledger.append(lambda now: [event] if now.decisions == expected.decisions else []))


def _review(judged: Judgements, state: RegistryState) -> Event | None:
    """Withdraw each incumbent that has stopped passing, and then confirm the others."""
    held = {ref.weights: ref for ref in state.champions}
    # A champion is its weights, however they were sealed.
    crowned = state.champion and state.champion.weights
    resealed = [one for one in judged.models if one.weights == crowned]
    for one in (*resealed, *judged.incumbents):
        if one.weights in held and one.verdict.verdict != Outcome.PASS:
            return Event(action=Action.WITHDRAW, ref=one.ref)
    for ref in judged.lost:
        if ref.weights in held:
            unproven = ref.model_copy(update={"outcome": Outcome.INSUFFICIENT})
            return Event(action=Action.WITHDRAW, ref=unproven, reason=LOST)
    for one in judged.incumbents:
        before = held.get(one.weights)
        if before and (before.basis != one.verdict.basis or before == state.awaited):
            return Event(action=Action.CONFIRM, ref=one.ref)
    return None


def _contest(judged: Judgements, state: RegistryState) -> Event | None:
    def is_champion(one: Judged) -> bool:
        return state.champion is not None and state.champion.bundle == one.bundle_sha256

    def rank(one: Judged) -> tuple[float, bool, bool]:
        has_its_weights = state.champion is not None and state.champion.weights == one.weights
        return one.manifest.selection_score, has_its_weights, is_champion(one)

    eligible = [
        one
        for one in judged.models
        if one.verdict.verdict == Outcome.PASS and one.weights not in judged.barred
    ]
    best = max(eligible, key=rank, default=None)
    if best and not is_champion(best):
        action = Action.CHALLENGE if best.verdict.policy.approvers else Action.PROMOTE
        is_waiting = action == Action.CHALLENGE and state.challenger == best.ref
        return None if is_waiting else Event(action=action, ref=best.ref)
    if state.challenger:
        return Event(action=Action.WITHDRAW, ref=state.challenger)
    return None
