"""The gate on whether each finding has patients enough to be judged on."""

from collections.abc import Iterator

from cxrgate.gates.checks import Check
from cxrgate.gates.evidence import ModelEvidence
from cxrgate.gates.gate import CohortGate, GateInput


class EnoughPatients(CohortGate):
    name = "evidence"
    question = "Are there enough patients?"

    def checks_on(self, given: GateInput) -> Iterator[Check]:
        yield given.check.counted()

    def checks_for(self, finding: str, evidence: ModelEvidence) -> list[Check]:
        labelling = self.cohorts_for(finding, evidence)
        found = self.made_for(finding, evidence)
        if not labelling:
            found.append(Check.thin(self.name, finding, "no external cohort labels it"))
        for cohort in sorted(set(self.cohorts.get(finding, ())) - set(labelling)):
            found.append(Check.thin(self.name, finding, "the cohort does not label it", cohort))
        return found
