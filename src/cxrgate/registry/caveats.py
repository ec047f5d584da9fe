"""What the ledger knows that a verdict's reader must, as whole sentences."""

import json
from collections.abc import Collection, Iterator

from cxrgate.gates.verdict import Verdict
from cxrgate.gates.wording import Message, Say
from cxrgate.registry import archive
from cxrgate.registry.candidates import Trained
from cxrgate.registry.entries import Films, ModelRef, RegistryState, Settings
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.publication import fetch_verdict


def lost_findings(
    state: RegistryState, findings: Collection[str], candidates: Collection[str]
) -> Iterator[Message]:
    """Look past the `candidates`' own weights, so that being crowned does not silence this."""
    approvals = [ref for ref in state.approvals if ref.weights not in state.barred_weights]
    last = None
    for ref in reversed(approvals):
        if last and ref.weights != last:
            return
        if lost := [finding for finding in ref.findings if finding not in findings]:
            yield Say.FINDINGS_DROPPED(champion=ref.title, findings=lost)
            return
        if ref.weights not in candidates:
            last = ref.weights


def rolled_back_twins(ledger: Ledger, state: RegistryState, model: Trained) -> Iterator[Message]:
    for event in (entry.event for entry in state.rollbacks):
        ref = event.ref
        if ref.weights != model.weights and _recipe_of(ledger, ref) == model.recipe_sha256:
            say = Say.SAME_RECIPE if model.manifest.is_trained else Say.SAME_SOURCE
            yield say(model=ref.title, reason=event.reason)


def earlier_judgements(
    ledger: Ledger, state: RegistryState, model: Trained, verdict: Verdict, films: Films
) -> Iterator[Message]:
    for entry in state.judgements:
        ref = entry.event.ref
        is_this_one = (ref.basis, ref.outcome) == (verdict.basis, verdict.verdict)
        if ref.weights != model.weights or is_this_one or not ref.saw_any_of(films):
            continue
        names = None
        if ref.context is None:
            where = Say.COHORT_NAMED(cohorts=[name for name in ref.cohorts if name in films])
        else:
            where = Say.THESE_FILMS() if ref.saw_exactly(films) else Say.SOME_OF_THESE_FILMS()
            if set(ref.cohorts) != set(films):
                names = Say.UNDER_NAMES(cohorts=ref.cohorts)
        yield Say.JUDGED_BEFORE(
            films=where,
            names=names,
            trial=Say.IN_A_TRIAL() if entry.event.trial else None,
            day=entry.time.date(),
            entry=entry.number,
            outcome=ref.outcome,
            policy=_changes(_policy_of(ledger, ref), verdict.policy.model_dump(mode="json")),
        )


def relabelling(state: RegistryState, films: Films) -> Iterator[Message]:
    """Whichever model was judged then, its errors may have chosen the labels to mend."""
    for name, cohort in films.items():
        for entry in state.judgements:
            context = entry.event.ref.context
            sketches = context.films.values() if context else ()
            if changed := {one for sketch in sketches for one in cohort.relabelled_since(sketch)}:
                yield Say.RELABELLED(cohort=name, findings=sorted(changed), day=entry.time.date())
                break


def _changes(then: Settings | None, now: Settings) -> Message:
    if then is None:
        return Say.POLICY_UNKNOWN()

    def spelled(policy: Settings, key: str) -> str:
        return json.dumps(policy[key], ensure_ascii=False) if key in policy else "not set"

    changes = [
        Say.SETTING_CHANGED(key=key, then=spelled(then, key), now=spelled(now, key))
        for key in sorted(then | now)
        if then.get(key) != now.get(key)
    ]
    return Say.POLICY_CHANGED(changes=changes) if changes else Say.POLICY_UNCHANGED()


def _policy_of(ledger: Ledger, ref: ModelRef) -> Settings | None:
    if ref.context:
        return ref.context.policy
    verdict = fetch_verdict(ledger.connection, ref)
    return verdict.policy.model_dump(mode="json") if verdict else None


def _recipe_of(ledger: Ledger, ref: ModelRef) -> str | None:
    if ref.context:
        return ref.context.recipe
    trained = archive.recall(ledger, ref)
    return trained.recipe_sha256 if trained else None
