"""The gate on the calls that a model makes at the threshold that was fixed before the test."""

from collections.abc import Iterator

from cxrgate.data.settings import Share
from cxrgate.gates.gate import CohortGate, Question
from cxrgate.gates.verdict import Check
from cxrgate.gates.wording import Say


class OperatingPoint(CohortGate):
    name = "operating_point"
    question = "Does its threshold carry over?"
    remedy = "A threshold that is fixed on separate films from the hospital where it will be used."
    limits = ("sensitivity_floor", "specificity_floor")
    measures_performance = True

    sensitivity_floor: Share | None = None
    specificity_floor: Share | None = None

    def checks_on(self, question: Question) -> Iterator[Check]:
        if question.figures.threshold is None:
            yield question.unanswered(Say.NO_THRESHOLD())
            return
        floors = {"sensitivity": self.sensitivity_floor, "specificity": self.specificity_floor}
        for metric, floor in floors.items():
            if floor is not None:
                yield question.above(floor, metric)
