"""What earlier judgements mean for today's: its look, its rivals, and what its reader must know."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence

from cxrgate.data.files import hash_text
from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import Outcome
from cxrgate.gates.wording import Message, Say
from cxrgate.registry.entries import (
    Aucs,
    Entry,
    FilmHashes,
    Films,
    ModelRef,
    RegistryState,
    Round,
    Settings,
)

# Besides the first. The rest are in `cxrgate registry history`.
LATEST_JUDGEMENTS_TOLD = 2


def rounds_for(
    weights: Collection[str], films: Films, policy: Policy, judged: Sequence[ModelRef]
) -> dict[str, Round]:
    """Give each of these weights its look at the films. Those that need a new one share it.

    Weights keep the look at which they first met these films under a policy no harder than
    today's. If they were refused and the policy has been eased since, they need a new one.
    """
    earlier = [ref for ref in judged if ref.saw_any_of(films)]
    by_name = _rounds_of_version_1([ref for ref in earlier if ref.context is None])
    sketched = {ref.weights for ref in judged if ref.context}
    rounds, kept, latest = set[Round](), dict[str, Round](), dict[str, Round | None]()
    for ref in earlier:
        rounds.add(own := ref.context.round if ref.context else by_name[ref.weights])
        # A name stands for today's films only until the ledger has seen those weights' films.
        is_superseded = ref.context is None and ref.weights in sketched
        if ref.weights not in weights or is_superseded or not ref.saw_exactly(films):
            continue
        if ref.context and policy.eases(ref.context.policy):
            latest[ref.weights] = own if ref.passed else None
        else:
            kept.setdefault(ref.weights, own)
    known = {key: own for key, own in latest.items() if own} | kept
    all_films = hash_text("".join(sorted(cohort.sha256 for cohort in films.values())))
    unseen = tuple(sorted(set(weights) - set(known)))
    new = Round(number=len(rounds) + 1, weights=unseen, films=all_films)
    return {key: known.get(key, new) for key in weights}


def attempts_on(films: Films, judged: Sequence[ModelRef]) -> dict[str, int]:
    """Count, for each cohort, the distinct sets of weights, data and policy judged on its films."""
    return {
        name: len({ref.basis for ref in judged if ref.saw_any_of({name: cohort})})
        for name, cohort in sorted(films.items())
    }


def films_last_seen(judged: Sequence[ModelRef]) -> Films:
    """Give what the ledger knows of the films that each name last stood for."""
    sketches = {
        name: ref.context and ref.context.films[name] for ref in judged for name in ref.cohorts
    }
    return {
        name: FilmHashes.sampled_by(sketch) if sketch else FilmHashes.of([])
        for name, sketch in sketches.items()
    }


def unbeaten(
    champions: Sequence[ModelRef], findings: Collection[str], judged: Sequence[ModelRef]
) -> list[ModelRef]:
    """Keep the champions that still set the bar, so that small losses cannot add up.

    One drops out if, on the last films that it was measured on, another has the higher AUC for
    every finding and cohort. Whoever matches the best has then matched it too.
    """
    tables: dict[str, dict[str, Aucs]] = {}
    last_measured: dict[str, str] = {}
    for context in filter(None, (ref.context for ref in judged)):
        tables.setdefault(context.tested_on, {}).update(context.aucs)
        last_measured |= dict.fromkeys(context.aucs, context.tested_on)
    best: dict[tuple[str, str, str], tuple[float, str]] = {}
    measured = set()
    for ref in champions:
        for tested_on, table in tables.items():
            aucs = table.get(ref.weights, {})
            for finding in filter(aucs.__contains__, findings):
                measured.add((tested_on, ref.weights))
                for cohort, auc in aucs[finding].items():
                    # Of equals, the later one stays.
                    if auc >= best.get(cell := (tested_on, finding, cohort), (0, ""))[0]:
                        best[cell] = auc, ref.weights
    beaten = measured - {(cell[0], weights) for cell, (_, weights) in best.items()}
    return [ref for ref in champions if (last_measured.get(ref.weights), ref.weights) not in beaten]


def doubts_on(
    weights: str, state: RegistryState, policy: Policy, cohorts: Films
) -> Iterator[Message]:
    """Name each refusal of these weights that has been got round, and not answered.

    `cohorts` are those that the policy gates today.
    """
    dropped, uncorrected = {}, None
    for entry in state.judgements:
        ref, day = entry.event.ref, entry.time.date()
        if ref.weights != weights or ref.passed or (context := ref.context) is None:
            continue
        for name in context.failed_at:
            if not any(films.overlaps(context.films[name]) for films in cohorts.values()):
                dropped[name] = Say.FAILED_ON_DROPPED_COHORT(cohort=name, day=day)
        is_switched_off = context.policy.get("correct_for_looks") and not policy.correct_for_looks
        if is_switched_off and ref.saw_any_of(cohorts):
            uncorrected = Say.CORRECTION_SWITCHED_OFF(day=day)
    yield from filter(None, [*dropped.values(), uncorrected])


def lost_findings(
    state: RegistryState, findings: Collection[str], candidates: Collection[str]
) -> Iterator[Message]:
    """Name what the last champion was approved for, and today's policy does not gate.

    It looks past the `candidates`' own weights, so that being promoted does not silence it.
    """
    last = None
    for ref in reversed(state.approvals):
        if ref.weights in state.barred_weights:
            continue
        if last and ref.weights != last:
            return
        if lost := [finding for finding in ref.findings if finding not in findings]:
            yield Say.FINDINGS_DROPPED(champion=ref.title, findings=lost)
            return
        if ref.weights not in candidates:
            last = ref.weights


def earlier_judgements(
    entries: Sequence[Entry],
    films: Films,
    policy: Policy,
    policy_of: Callable[[ModelRef], Settings | None],
) -> Iterator[Message]:
    """Tell of the first and the latest of one model's judgements on these films."""
    seen = [entry for entry in entries if entry.event.ref.saw_any_of(films)]
    # A refusal matters more to the reader than a pass.
    latest = sorted(seen[1:], key=lambda entry: not entry.event.ref.passed)
    told = sorted([*seen[:1], *latest[-LATEST_JUDGEMENTS_TOLD:]], key=lambda entry: entry.number)
    for entry in told:
        ref, names = entry.event.ref, None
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
            policy=_changes(policy_of(ref), policy.settings),
        )
    if untold := [entry.event.ref for entry in seen if entry not in told]:
        refusals = sum(ref.outcome != Outcome.PASS for ref in untold)
        yield Say.JUDGED_MORE_OFTEN(count=len(untold), refusals=refusals)


def relabelling(state: RegistryState, films: Films) -> Iterator[Message]:
    """Name the labels that changed after any model was judged: its errors may have chosen them."""
    for name, cohort in films.items():
        for entry in state.judgements:
            context = entry.event.ref.context
            sketches = context.films.values() if context else ()
            if changed := set[str]().union(*map(cohort.relabelled_since, sketches)):
                yield Say.RELABELLED(cohort=name, findings=sorted(changed), day=entry.time.date())
                break


def _changes(then: Settings | None, now: Settings) -> Message:
    if then is None:
        return Say.POLICY_UNKNOWN()

    def spelled(policy: Settings, key: str) -> str:
        is_unset = policy.get(key) in (None, [], {})
        return "not set" if is_unset else json.dumps(policy[key], ensure_ascii=False)

    changes = [
        Say.SETTING_CHANGED(key=key, then=spelled(then, key), now=spelled(now, key))
        for key in sorted(then | now)
        if then.get(key) != now.get(key) and spelled(then, key) != spelled(now, key)
    ]
    return Say.POLICY_CHANGED(changes=changes) if changes else Say.POLICY_UNCHANGED()


def _rounds_of_version_1(judged: Sequence[ModelRef]) -> dict[str, Round]:
    """Tell its runs apart. Its entries don't say where one ended, but none judged a name twice."""
    runs: list[dict[str, str]] = []
    for ref in judged:
        if not any(ref.weights in run.values() for run in runs):
            if not runs or ref.model in runs[-1]:
                runs.append({})
            runs[-1][ref.model] = ref.weights
    return {
        weights: Round(number=number, weights=tuple(sorted(run.values())))
        for number, run in enumerate(runs, start=1)
        for weights in run.values()
    }
