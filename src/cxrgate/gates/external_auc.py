"""The gate on discrimination at another hospital."""

from collections.abc import Iterator

from cxrgate.data.settings import Share
from cxrgate.gates.gate import CohortGate, Question
from cxrgate.gates.verdict import Check


class ExternalAuc(CohortGate):
    name = "external_auc"
    question = "Does it tell ill from well at another hospital?"
    remedy = (
        "A model that learned from more films, or from more hospitals. If the labels are in "
        "doubt, a radiologist can read the worklist."
    )
    limits = ("auc_floor",)
    measures_performance = True
    ranks_or_calls = True

    auc_floor: Share | None = None

    def checks_on(self, question: Question) -> Iterator[Check]:
        yield question.above(self.auc_floor or 0, "auc")
