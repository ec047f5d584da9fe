"""The gate on whether each finding, and each cohort, has patients enough to be judged on."""

from collections.abc import Iterator

from cxrgate.data.settings import Share
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import TestSet
from cxrgate.gates.gate import CohortGate, Evidence, Question
from cxrgate.gates.verdict import Check
from cxrgate.gates.wording import Say


class EnoughPatients(CohortGate):
    name = "evidence"
    question = "Are there enough patients?"

    localisation_floor: Share | None = None
    pointing_floor: Share | None = None
    max_auc_drop: Share | None = None

    def checks(self, evidence: Evidence) -> Iterator[Check]:
        yield from super().checks(evidence)
        counted = {own.name: own for name in self.findings for own in self.gated_on(name, evidence)}
        for name, test_set in evidence.external.items():
            yield from self._if_unjudged(test_set, evidence, is_gated=name in counted)
        if evidence.internal and self.max_auc_drop is not None:
            counted[INTERNAL] = evidence.internal
        for name, test_set in counted.items():
            if not test_set.facts.names_patients:
                yield self.lacking(None, Say.NO_PATIENT_IDS(), name, "patient_ids")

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

    def _if_unjudged(
        self, test_set: TestSet, evidence: Evidence, *, is_gated: bool
    ) -> Iterator[Check]:
        """A cohort that was given to be judged may not be passed over in silence."""
        name = test_set.name
        meant = [finding for finding in self.findings if self.gates_at(finding, name)]
        if meant and not is_gated and any(self.gated_on(own, evidence) for own in self.findings):
            yield self.lacking(
                None, Say.LABELS_NO_FINDING(findings=meant), name, "unjudged_cohorts"
            )
        tests_lesions = self.localisation_floor is not None or self.pointing_floor is not None
        for finding in filter(test_set.findings.__contains__, meant):
            cases = test_set[finding]
            tests_boxes = tests_lesions and cases.localisable.labels.any()
            if cases.labelled.labels.all() and not (
                tests_boxes or finding in evidence.card.thresholds
            ):
                yield self.lacking(finding, Say.ONLY_POSITIVES(), name, "unjudged_cohorts")
