"""The gate on whether each finding has patients enough to be judged on."""

from collections.abc import Iterator

from cxrgate.gates.gate import CohortGate, Evidence, Question
from cxrgate.gates.verdict import Check
from cxrgate.gates.wording import Say


class EnoughPatients(CohortGate):
    name = "evidence"
    question = "Are there enough patients?"

    def checks_on(self, question: Question) -> Iterator[Check]:
        yield question.counted()

    def checks_for(self, finding: str, evidence: Evidence) -> list[Check]:
        labelling = {test_set.name for test_set in self.gated_on(finding, evidence)}
        checks = self.on_each_cohort(finding, evidence)
        if not labelling:
            checks.append(self.lacking(finding, Say.NO_COHORT_LABELS()))
        for cohort in sorted(set(self.cohorts.get(finding, ())) - labelling):
            checks.append(self.lacking(finding, Say.COHORT_DOES_NOT_LABEL(), cohort))
        return checks
