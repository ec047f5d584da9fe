"""The gate on discrimination at another hospital."""

from collections.abc import Iterator
from functools import partial

from cxrgate.data.settings import Share
from cxrgate.gates.checks import Check
from cxrgate.gates.evidence import candidate_auc
from cxrgate.gates.gate import CohortGate, GateInput


class ExternalAuc(CohortGate):
    name = "external_auc"
    question = "Does it tell ill from well at another hospital?"
    remedy = (
        "A model that learned from more films, or from more hospitals. If the labels are in "
        "doubt, a radiologist can read the worklist."
    )
    limits = ("auc_floor",)
    measures_performance = True

    auc_floor: Share | None = None

    def checks_on(self, given: GateInput) -> Iterator[Check]:
        if self.auc_floor is not None:
            yield given.check.above(self.auc_floor, "AUC", partial(candidate_auc, given.cases))
