"""The gate on the calls that a model makes at the threshold that was fixed before the test."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from cxrgate.data.settings import Share
from cxrgate.gates.gate import CohortGate, Evidence, Question
from cxrgate.gates.verdict import Check
from cxrgate.gates.wording import Message, Say


class OperatingPoint(CohortGate):
    name = "operating_point"
    question = "Does its threshold carry over?"
    remedy = "A threshold that is fixed on separate films from the hospital where it will be used."
    limits = ("sensitivity_floor", "specificity_floor")
    defaults: ClassVar = dict.fromkeys(limits, 0.5)
    needs_negatives = False
    measures_performance = True
    ranks_or_calls = True

    sensitivity_floor: Share | None = None
    specificity_floor: Share | None = None

    def checks_on(self, question: Question) -> Iterator[Check]:
        has_negatives = not question.sample.labels.all()
        question = replace(question, needs="both" if has_negatives else "positives")
        if question.figures.threshold is not None:
            for metric in ("sensitivity", "specificity")[: 1 + has_negatives]:
                yield question.above(self.limit(f"{metric}_floor"), metric)
        elif self.is_set:
            yield question.unanswered(Say.NO_THRESHOLD())

    def checks_for(self, finding: str, evidence: Evidence) -> list[Check]:
        """A model with no threshold makes no calls, so only a policy's own floors ask for one."""
        checks = self.on_each_cohort(finding, evidence)
        has_negatives = any(check.negatives for check in checks)
        if self.specificity_floor is not None and not has_negatives:
            checks.append(self.lacking(finding, Say.NO_NEGATIVES()))
        return checks

    def why_not_applied(self, evidence: Evidence) -> Message:
        return Say.MAKES_NO_CALLS()
