"""The gate on whether a model's heat maps peak at the lesions. Passing it approves no box."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cxrgate.gates.gate import Evidence, Question
from cxrgate.gates.localisation import LesionGate
from cxrgate.gates.verdict import Check
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.names import FIXED_POINT, POINTING_GAME, POINTING_LEAD
from cxrgate.metrics.pointing import with_fixed_point

# A fixed point that is within more lesions than this, as it is within hearts, cannot be beaten.
MOST_HITS = 0.9


class Pointing(LesionGate):
    name = "pointing"
    question = "Does it look where the lesion is?"
    remedy = "A model whose heat map peaks within more of the lesions."
    limits = ("pointing_floor",)
    is_expected = False

    def checks_on(self, question: Question) -> Iterator[Check]:
        cases = with_fixed_point(question.cases, question.test_set.images)
        question = replace(question, cases=cases, sample=cases.localisable, needs="positives")
        if not question.sample.labels.any():
            return
        if not question.figures.has(POINTING_GAME):
            yield question.unanswered(Say.NO_POINTS())
            return
        yield question.above(self.pointing_floor or 0, POINTING_GAME)
        hits = question.figures.estimate(FIXED_POINT).value
        lead = partial(question.figures.estimate, POINTING_LEAD)
        check = question.above(0, Say.POINTING_LEAD(hits=hits), lead)
        if hits > MOST_HITS and not check.passed:
            check = question.unanswered(Say.NO_ROOM_TO_POINT(hits=hits)).but(waiver="fixed_point")
        yield check

    def notes(self, evidence: Evidence) -> Iterator[Message]:
        # Otherwise the gate on boxes says the same.
        if self.localisation_floor is None or self.judges_heat_maps(evidence):
            yield from super().notes(evidence)
