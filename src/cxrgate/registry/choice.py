"""Choose among the candidates that passed, and say why.

Validation films choose among the models that the study trained, so that test films choose no
recipe. The one that they choose, and each imported model, is then ranked on the external films.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cxrgate.registry.entries import RegistryState
from cxrgate.registry.judging import Judgement, Judgements


@dataclass(frozen=True)
class _Heat:
    """Some candidates in the order of one figure, best first."""

    figure: str
    ranked: Sequence[tuple[Judgement, float]]

    def result_of(self, own: Judgement) -> str | None:
        """Set a candidate beside the best of the others. None if it had no rival here."""
        value = next((value for entrant, value in self.ranked if entrant is own), None)
        others = [(entrant, value) for entrant, value in self.ranked if entrant is not own]
        if value is None or not others:
            return None
        rival, best = others[0]
        name = rival.model.name + f", the best of {len(others)} others" * (len(others) > 1)
        tie = ". A tie goes to the champion, or else to the first in order" * (value == best)
        return f"Its {self.figure} is {value:.3f}, against {best:.3f} for {name}{tie}."


@dataclass(frozen=True)
class Contest:
    judged: Judgements
    state: RegistryState

    @property
    def winner(self) -> Judgement | None:
        final = self._heats[-1].ranked
        return final[0][0] if final else None

    def why(self, own: Judgement) -> str | None:
        """Say why a candidate was chosen or was not. None if it could not have been."""
        if not any(own is entrant for entrant in self._eligible):
            return None
        results = " ".join(filter(None, (heat.result_of(own) for heat in self._heats)))
        if own is not self.winner:
            return f"It was not chosen. {results}"
        chosen = "It was chosen" + " again" * self.judged.state.is_champion(own.ref.weights)
        if results:
            return f"{chosen} from {len(self._eligible)} candidates that passed. {results}"
        passes = sum(other.ref.passed for other in self.judged.candidates)
        barred = " and was not rolled back" * (passes > 1)
        return f"{chosen} as the only candidate that passed{barred}."

    @cached_property
    def _eligible(self) -> list[Judgement]:
        passed = (own for own in self.judged.candidates if own.ref.passed)
        return [own for own in passed if own.ref.weights not in self.judged.barred]

    @cached_property
    def _heats(self) -> tuple[_Heat, _Heat]:
        trained = self._heat(
            "selection score on the validation films",
            [own for own in self._eligible if own.model.manifest.is_trained],
            lambda own: own.model.manifest.selection_score,
        )
        imported = (own for own in self._eligible if not own.model.manifest.is_trained)
        finalists = sorted(imported, key=lambda own: own.model.name)
        finalists += [own for own, _ in trained.ranked[:1]]
        return trained, self._heat(
            "mean AUC for the gated findings on the external films",
            finalists,
            lambda own: float(np.nan_to_num(self.judged.ranking.mean_auc(own.model.name))),
        )

    def _heat(
        self, figure: str, entrants: Sequence[Judgement], measure: Callable[[Judgement], float]
    ) -> _Heat:
        champion = self.state.champion

        def place(own: Judgement) -> tuple[float, bool, bool]:
            has_its_bundle = champion is not None and champion.bundle == own.ref.bundle
            return measure(own), self.state.is_champion(own.ref.weights), has_its_bundle

        ranked = sorted(entrants, key=place, reverse=True)
        return _Heat(figure, [(own, measure(own)) for own in ranked])
