"""Decide who holds `champion` and `challenger`: by verdict, by approval, or by rollback.

Each decision is one ledger entry. Whatever comes before it can be repeated, and whatever comes
after it follows from the ledger, so a process may die at any point.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from cxrgate.errors import InputError
from cxrgate.gates.verdict import Outcome
from cxrgate.registry import aliases, archive
from cxrgate.registry.candidates import Candidate
from cxrgate.registry.connection import despite_races
from cxrgate.registry.entries import Action, Contender, Deed, Standing
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.publication import publish


@dataclass(frozen=True)
class Promotion:
    versions: dict[str, int]
    deeds: list[Deed]
    standing: Standing
    was_overtaken: bool
    """Whether another process decided first, which made this one's comparisons stale."""


def record_judgement(ledger: Ledger, contender: Contender) -> None:
    def if_new(standing: Standing) -> Deed | None:
        seen = {(judged.basis, judged.outcome) for judged in standing.judgements}
        is_new = (contender.basis, contender.outcome) not in seen
        return Deed(action=Action.JUDGE, contender=contender) if is_new else None

    ledger.append(if_new)


def promote(ledger: Ledger, candidates: Sequence[Candidate], *, judged_on: Standing) -> Promotion:
    """Register every candidate, and crown the passing one that did best on validation data."""
    versions = {
        one.name: int(
            despite_races(partial(publish, ledger.connection, one, one.contender)).version
        )
        for one in candidates
    }
    deeds: list[Deed] = []
    standing = judged_on
    # A champion that no longer passes may leave, and a challenger then enter.
    while deed := _choose(candidates, versions, standing):
        if deed.action != Action.WITHDRAW:
            (chosen,) = (one for one in candidates if one.name == deed.contender.model)
            archive.keep(ledger, chosen)
        if not ledger.append(partial(_unless_overtaken, deed, standing)):
            return Promotion(versions, deeds, aliases.align(ledger), was_overtaken=True)
        deeds.append(deed)
        standing = standing.following(deed)
    return Promotion(versions, deeds, aliases.align(ledger), was_overtaken=False)


def approve(
    ledger: Ledger, *, approver: str, reason: str | None, basis_of: Callable[[str], str]
) -> Standing:
    """Crown the challenger. `basis_of` hashes today's weights, data and policy for a model."""

    def crown(standing: Standing) -> Deed:
        if (challenger := standing.challenger) is None:
            raise InputError("No challenger is waiting. See `cxrgate registry status`.")
        if basis_of(challenger.model) != challenger.basis:
            raise InputError(
                f"The weights, data or policy have changed since {challenger.model} passed.\n"
                "Run `dvc repro`, read the new dossier, and approve again."
            )
        return Deed(
            action=Action.PROMOTE,
            contender=challenger,
            version=aliases.version_of(ledger, challenger),
            approver=approver,
            reason=reason,
        )

    ledger.append(crown)
    return aliases.align(ledger)


def roll_back(ledger: Ledger, *, reason: str) -> Standing:
    """Bar the champion's weights for good, and restore the champion before it, if any."""
    meant = ledger.standing().champion

    def bar(standing: Standing) -> Deed:
        if meant is None:
            raise InputError("There is no champion to roll back.")
        if standing.champion != meant:
            raise InputError("The champion has just changed. See `cxrgate registry status`.")
        version = aliases.version_of(ledger, meant)
        return Deed(action=Action.ROLLBACK, contender=meant, version=version, reason=reason)

    ledger.append(bar)
    return aliases.align(ledger)


def _unless_overtaken(deed: Deed, expected: Standing, standing: Standing) -> Deed | None:
    return deed if standing.decisions == expected.decisions else None


def _choose(
    candidates: Sequence[Candidate], versions: dict[str, int], standing: Standing
) -> Deed | None:
    def holds(holder: Contender | None, candidate: Candidate) -> bool:
        return holder is not None and holder.bundle == candidate.bundle_sha256

    def deed(action: Action, candidate: Candidate) -> Deed:
        return Deed(action=action, contender=candidate.contender, version=versions[candidate.name])

    eligible = [
        one
        for one in candidates
        if one.verdict.verdict == Outcome.PASS
        and one.manifest.weights_sha256 not in standing.barred_weights
    ]
    best = max(
        eligible,
        key=lambda one: (one.manifest.validation_auc, holds(standing.champion, one)),
        default=None,
    )
    # First, so that no rollback can bring back a champion that has stopped passing.
    for one in candidates:
        if holds(standing.champion, one) and one.verdict.verdict != Outcome.PASS:
            return deed(Action.WITHDRAW, one)
    if best and not holds(standing.champion, best):
        if not best.verdict.policy.approvers:
            return deed(Action.PROMOTE, best)
        return None if standing.challenger == best.contender else deed(Action.CHALLENGE, best)
    if standing.challenger:
        return Deed(action=Action.WITHDRAW, contender=standing.challenger)
    return None
