"""Decide who holds `champion` and `challenger`: by verdict, by approval, or by rollback.

A decision is one write to the ledger. Whatever comes before it can be repeated, and whatever comes
after it follows from the ledger, so a process may die at any point.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from cxrgate.errors import InputError
from cxrgate.gates.verdict import Outcome
from cxrgate.imaging.guard import FilmGuard
from cxrgate.registry.choice import Contest
from cxrgate.registry.entries import Action, Event, ModelRef, RegistryState
from cxrgate.registry.judging import Judgement, Judgements
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.publication import Published, align, keep, publish, tag_verdict, version_of

LOST = "its weights are lost, or its scores on today's films are, so it cannot be judged again"


@dataclass(frozen=True)
class Promotion:
    published: Mapping[str, Published]
    """By the candidates' names."""
    events: Sequence[Event]
    state: RegistryState
    was_overtaken: bool = False
    """Whether another process decided first, which made this one's comparisons stale."""


def decide(judged: Judgements) -> list[Event]:
    """Give the events that today's verdicts lead to, from the state in which they were made."""
    events, state = [], judged.state
    # Incumbents come first, so that no rollback can bring back one that has stopped passing.
    for step in (_bar, _review, _contest):
        while event := step(judged, state):
            events.append(event)
            state = state.following(event)
    return events


def promote(
    ledger: Ledger,
    judged: Judgements,
    fit_guard: Callable[[Judgement], FilmGuard | None] = lambda _: None,
) -> Promotion:
    """Register every model that was judged, record what `decide` gives, and move the aliases."""
    published = {_key(own.ref): _publish(ledger, own) for own in judged.candidates}
    for own in judged.incumbents:
        if not any(own is candidate for candidate in judged.candidates):
            published[_key(own.ref)] = _publish(ledger, own, is_aside=_key(own.ref) in published)

    events, after = [], judged.state
    for event in decide(judged):
        known = published.get(_key(event.ref))
        version = known.number if known else version_of(ledger, event.ref)
        events.append(event.model_copy(update={"version": version}))
        after = after.following(event)
        if event.action == Action.WITHDRAW and not event.ref.passed:
            for ref in (ref for ref in judged.state.champions if ref.weights == event.ref.weights):
                tag_verdict(
                    ledger.connection, ref.model_copy(update={"outcome": event.ref.outcome})
                )
    # A server may load a holder the moment that the entry is written, so all of it comes first.
    holders = set(map(_key, after.holders))
    for own in (*judged.candidates, *judged.incumbents):
        if _key(own.ref) in holders:
            keep(ledger, own.model)
            if own.model.manifest.imported and own.model.manifest.can_be_served:
                published[_key(own.ref)].attach_guard(partial(fit_guard, own))

    expected = judged.state.decisions
    recorded = ledger.append(lambda state: events if state.decisions == expected else [])
    by_name = {own.ref.model: published[_key(own.ref)] for own in judged.candidates}
    return Promotion(by_name, recorded, align(ledger), was_overtaken=recorded != events)


def approve(
    ledger: Ledger, *, approver: str, reason: str | None, is_current: Callable[[ModelRef], bool]
) -> RegistryState:
    """Promote the challenger, if it passed on today's weights, data and policy."""

    def promotion(state: RegistryState) -> list[Event]:
        if (ref := state.challenger) is None:
            raise InputError("No challenger is waiting. See `cxrgate registry status`.")
        if not is_current(ref):
            raise InputError(
                f"The weights, data or policy have changed since {ref.model} passed.\n"
                "Run `dvc repro`, read the new dossier, and approve again."
            )
        version = version_of(ledger, ref)
        return [
            Event(action=Action.PROMOTE, ref=ref, version=version, approver=approver, reason=reason)
        ]

    ledger.append(promotion)
    return align(ledger)


def roll_back(
    ledger: Ledger,
    *,
    reason: str,
    is_current: Callable[[ModelRef], bool],
    is_the_same: Callable[[str, str], bool] = lambda *_: False,
) -> RegistryState:
    """Bar the champion's weights for good. Restore the previous one, if it passed today's terms."""
    meant = ledger.state.champion

    def rollbacks(state: RegistryState) -> list[Event]:
        if meant is None:
            raise InputError(
                "There is no champion to roll back.\n"
                "If a server has one, set MLFLOW_TRACKING_URI to it."
            )
        if state.champion != meant:
            raise InputError("The champion has just changed. See `cxrgate registry status`.")
        # The same model may have been promoted before under another hash. Those go first.
        same = [ref for ref in state.champions[:-1] if is_the_same(ref.weights, meant.weights)]
        others = [ref for ref in state.champions[:-1] if ref not in same]
        return [
            Event(
                action=Action.ROLLBACK,
                ref=ref,
                version=version_of(ledger, ref),
                reason=reason,
                vacates=ref == meant and bool(others) and not is_current(others[-1]),
            )
            for ref in (*same, meant)
        ]

    ledger.append(rollbacks)
    return align(ledger)


def retire(ledger: Ledger, *, reason: str, is_lost: Callable[[ModelRef], bool]) -> RegistryState:
    """Stop holding candidates to the champions that can no longer be scored."""

    def retirements(state: RegistryState) -> list[Event]:
        if not (lost := list(filter(is_lost, [*state.withdrawn, *state.champions]))):
            raise InputError("No champion is lost, so there is none to retire.")
        return [
            Event(action=Action.RETIRE, ref=ref, version=version_of(ledger, ref), reason=reason)
            for ref in lost
        ]

    ledger.append(retirements)
    return align(ledger)


def _key(ref: ModelRef) -> tuple[str, str]:
    """Give what tells one registered version from another."""
    return ref.model, ref.bundle


def _publish(ledger: Ledger, judged: Judgement, *, is_aside: bool = False) -> Published:
    """Register a model. A verdict that is `aside` goes only into history/."""
    published = publish(ledger, judged.model, None if is_aside else judged.ref)
    published.keep_verdict(judged.verdict)
    return published


def _bar(judged: Judgements, state: RegistryState) -> Event | None:
    """Record here each rollback that was made in another copy, or under another name or hash."""
    for ref in (*state.holders, *state.withdrawn, *(own.ref for own in judged.candidates)):
        if ref.weights not in state.barred_weights and (rollback := judged.barred.get(ref.weights)):
            # The previous champion comes back only by way of `_review`.
            vacates = state.is_champion(ref.weights)
            return Event(action=Action.ROLLBACK, ref=ref, reason=rollback.reason, vacates=vacates)
    return None


def _review(judged: Judgements, state: RegistryState) -> Event | None:
    """Withdraw each incumbent that has stopped passing, and then confirm the others."""
    held = {ref.weights: ref for ref in state.champions}
    # A champion is its weights, whichever bundle they are in.
    exported_again = [own for own in judged.candidates if state.is_champion(own.ref.weights)]
    for own in (*exported_again, *judged.incumbents):
        if own.ref.weights in held and not own.ref.passed:
            return Event(action=Action.WITHDRAW, ref=own.ref)
    for ref in judged.lost:
        if ref.weights in held:
            unproven = ref.model_copy(update={"outcome": Outcome.INSUFFICIENT})
            return Event(action=Action.WITHDRAW, ref=unproven, reason=LOST)
    for own in judged.incumbents:
        before = held.get(own.ref.weights)
        if before and (before.basis != own.ref.basis or before == state.awaited):
            return Event(action=Action.CONFIRM, ref=own.ref)
    return None


def _contest(judged: Judgements, state: RegistryState) -> Event | None:
    """Promote the best candidate that passed, or have it wait for approval."""
    best, waiting = Contest(judged, state).winner, state.challenger
    if best is None or (state.champion and state.champion.bundle == best.ref.bundle):
        return Event(action=Action.WITHDRAW, ref=waiting) if waiting else None
    is_suspect = best.twin_of and not state.is_champion(best.ref.weights)
    if not (best.verdict.policy.approvers or is_suspect):
        return Event(action=Action.PROMOTE, ref=best.ref)
    if waiting and (_key(waiting), waiting.verdict) == (_key(best.ref), best.ref.verdict):
        return None
    return Event(action=Action.CHALLENGE, ref=best.ref)
