"""Number the looks at a cohort, from the ledger's judgements."""

from collections.abc import Collection, Sequence

from cxrgate.data.files import hash_text
from cxrgate.registry.entries import FilmHashes, Films, ModelRef, Round


def rounds_for(
    weights: Collection[str], films: Films, judged: Sequence[ModelRef]
) -> dict[str, Round]:
    """Weights keep the round in which they first met these films. The rest share a new one.

    Each judgement lists its whole round, so the first to be recorded fixes it for the others.
    """
    earlier = [ref for ref in judged if ref.saw_any_of(films)]
    by_name = _rounds_of_version_1([ref for ref in earlier if ref.context is None])
    sketched = {ref.weights for ref in judged if ref.context}
    rounds, known = set[Round](), dict[str, Round]()
    for ref in earlier:
        own = ref.context.round if ref.context else by_name[ref.weights]
        rounds.add(own)
        # A name stands for today's films only until the ledger has seen those weights' films.
        if ref.saw_exactly(films) and (ref.context or ref.weights not in sketched):
            known = dict.fromkeys(own.weights if ref.context else [ref.weights], own) | known
    unseen = tuple(sorted(set(weights) - set(known)))
    new = Round(number=len(rounds) + 1, weights=unseen, films=_hash_of(films))
    return {one: known.get(one, new) for one in weights}


def attempts_on(films: Films, judged: Sequence[ModelRef]) -> dict[str, int]:
    """Count, for each cohort, the distinct sets of weights, data and policy judged on its films."""
    return {
        name: len({ref.basis for ref in judged if ref.saw_any_of({name: cohort})})
        for name, cohort in sorted(films.items())
    }


def films_last_seen(judged: Sequence[ModelRef]) -> Films:
    """Give what the ledger knows of the films that each name last stood for."""
    films = {}
    for ref in judged:
        for name in ref.cohorts:
            sketch = ref.context and ref.context.films[name]
            films[name] = FilmHashes.sampled_by(sketch) if sketch else FilmHashes.of([])
    return films


def _hash_of(films: Films) -> str:
    return hash_text("".join(sorted(cohort.sha256 for cohort in films.values())))


def _rounds_of_version_1(judged: Sequence[ModelRef]) -> dict[str, Round]:
    """Its entries don't say where a run ended, but no run judged a model's name twice."""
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
