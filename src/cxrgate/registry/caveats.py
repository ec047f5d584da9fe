"""What the ledger knows that a verdict's reader must, as whole sentences."""

import json
from collections.abc import Collection, Iterator

from cxrgate.gates.verdict import Verdict
from cxrgate.registry import archive
from cxrgate.registry.candidates import Trained
from cxrgate.registry.entries import ModelRef, RegistryState, Settings, settings_of
from cxrgate.registry.films import Films
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.publication import fetch_verdict


def lost_findings(
    state: RegistryState, findings: Collection[str], candidates: Collection[str]
) -> Iterator[str]:
    """Look past the `candidates`' own weights, so that being crowned does not silence this."""
    approvals = [ref for ref in state.approvals if ref.weights not in state.barred_weights]
    last = None
    for ref in reversed(approvals):
        if last and ref.weights != last:
            return
        if lost := [finding for finding in ref.findings if finding not in findings]:
            yield (
                f"The last champion ({ref.title}) was approved for {', '.join(lost)}, "
                "which today's policy does not gate, so this verdict does not cover that."
            )
            return
        if ref.weights not in candidates:
            last = ref.weights


def rolled_back_twins(ledger: Ledger, state: RegistryState, model: Trained) -> Iterator[str]:
    for event in state.rollbacks:
        ref = event.contender
        if ref.weights != model.weights and _recipe_of(ledger, ref) == model.recipe_sha256:
            is_trained = model.manifest.is_trained
            same = "recipe and training data" if is_trained else "source and settings"
            yield (
                f"This model has the same {same} as {ref.title}, which was "
                f'rolled back ("{event.reason}"), so it may have the same fault.'
            )


def earlier_judgements(
    ledger: Ledger, state: RegistryState, model: Trained, verdict: Verdict, films: Films
) -> Iterator[str]:
    for entry in state.judgements:
        ref = entry.deed.contender
        is_this_one = (ref.basis, ref.outcome) == (verdict.basis, verdict.verdict)
        if ref.weights != model.weights or is_this_one or not ref.saw_any_of(films):
            continue
        if ref.context is None:
            where = f"a cohort named {', '.join(name for name in ref.cohorts if name in films)}"
        else:
            where = "these films" if ref.saw_exactly(films) else "some of these films"
            if set(ref.cohorts) != set(films):
                where += f" (as {', '.join(ref.cohorts)})"
        how = " in a trial" if entry.deed.trial else ""
        yield (
            f"These weights were judged on {where} before,{how} on {entry.time:%Y-%m-%d} "
            f'(ledger entry {entry.number}), and the verdict was "{ref.outcome}". '
            + _changes(_policy_of(ledger, ref), settings_of(verdict.policy))
        )


def relabelling(state: RegistryState, films: Films) -> Iterator[str]:
    """Whichever model was judged then, its errors may have chosen the labels to mend."""
    for name, cohort in films.items():
        for entry in state.judgements:
            context = entry.deed.contender.context
            sketches = context.films.values() if context else ()
            if changed := {one for sketch in sketches for one in cohort.relabelled_since(sketch)}:
                yield (
                    f"The labels of {name} have changed for {', '.join(sorted(changed))} since a "
                    f"model was judged there on {entry.time:%Y-%m-%d}. If only the labels that a "
                    "model disputed were mended, the figures flatter it."
                )
                break


def _changes(then: Settings | None, now: Settings) -> str:
    if then is None:
        return "The policy of that day is no longer on record."

    def spelled(policy: Settings, key: str) -> str:
        return json.dumps(policy[key], ensure_ascii=False) if key in policy else "not set"

    changes = [
        f"{key} was {spelled(then, key)} and is now {spelled(now, key)}"
        for key in sorted(then | now)
        if then.get(key) != now.get(key)
    ]
    if not changes:
        return "The policy has not changed since."
    return f"The policy has changed since: {'; '.join(changes)}."


def _policy_of(ledger: Ledger, ref: ModelRef) -> Settings | None:
    if ref.context:
        return ref.context.policy
    verdict = fetch_verdict(ledger.connection, ref)
    return settings_of(verdict.policy) if verdict else None


def _recipe_of(ledger: Ledger, ref: ModelRef) -> str | None:
    if ref.context:
        return ref.context.recipe
    trained = archive.recall(ledger, ref)
    return trained.recipe_sha256 if trained else None
