"""The gate on the calls that a model makes at the threshold that was fixed before the test."""

from collections.abc import Iterator
from functools import partial

from cxrgate import stats
from cxrgate.data.settings import Share
from cxrgate.gates.checks import Check
from cxrgate.gates.gate import CohortGate, GateInput


class OperatingPoint(CohortGate):
    name = "operating_point"
    question = "Does its threshold carry over?"
    remedy = "A threshold that is fixed on separate films from the hospital where it will be used."
    limits = ("sensitivity_floor", "specificity_floor")
    measures_performance = True

    sensitivity_floor: Share | None = None
    specificity_floor: Share | None = None

    def checks_on(self, given: GateInput) -> Iterator[Check]:
        sample = given.cases.labelled
        threshold = given.evidence.thresholds.get(given.check.finding)
        if threshold is None:
            yield given.check.unanswered("no threshold was fixed for it, or declared")
            return
        right = (given.scores >= threshold) == sample.labels
        for figure, floor, among in (
            ("sensitivity", self.sensitivity_floor, sample.labels),
            ("specificity", self.specificity_floor, ~sample.labels),
        ):
            if floor is not None:
                share = partial(stats.proportion, right[among], patients=sample.patients[among])
                yield given.check.above(floor, figure, share)
