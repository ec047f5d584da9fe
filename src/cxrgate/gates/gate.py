"""The extension point for a gate. A subclass's fields are the keys that it adds to a policy."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

from cxrgate.data.test_set import Cases
from cxrgate.gates.bounds import MODEL_LABELLED, CheckBuilder, Scope
from cxrgate.gates.checks import Check
from cxrgate.gates.evidence import CANDIDATE, CohortEvidence, ModelEvidence
from cxrgate.stats.estimates import FloatArray

WAIVED = "waived: "


class Gate(Scope):
    name: ClassVar[str]
    question: ClassVar[str]
    """What the dossier asks, in words for a reader who knows radiology and not this program."""
    remedy: ClassVar[str | None] = None
    """What would change a refusal by this gate, for the same reader."""
    limits: ClassVar[tuple[str, ...]] = ()
    """The keys of which any switches it on. With none, it is always on."""
    measures_performance: ClassVar[bool] = False
    """No finding passes without a check by such a gate."""
    needs_registry: ClassVar[bool] = False
    can_be_carried: ClassVar[bool] = True
    """Whether it must also hold without the surplus films of patients who have many."""
    is_expected: ClassVar[bool] = True
    """Whether a policy that does without it has left a question open."""
    keeps_hospitals_apart: ClassVar[bool] = False
    """Whether it is shown each pooled hospital, and not all of them as one cohort."""

    @abstractmethod
    def checks(self, evidence: ModelEvidence) -> Iterator[Check]:
        """Judge one model. If this yields nothing, the verdict lists the gate as not applied."""

    @property
    def is_on(self) -> bool:
        return not self.limits or any(getattr(self, key) is not None for key in self.limits)

    def why_not_applied(self, evidence: ModelEvidence) -> str:
        if self.is_on:
            return "it had nothing to check"
        return f"the policy sets no {' or '.join(self.limits)}"

    def caveats(self, evidence: ModelEvidence) -> Iterator[str]:
        """Say, in whole sentences, what its checks leave out."""
        return iter(())

    def on_any_count(self) -> Self:
        return self.model_copy(update={"min_positives": 1, "min_negatives": 1})

    def builder(
        self, finding: str, name: str, cases: Cases, evidence: ModelEvidence, cohort: CohortEvidence
    ) -> CheckBuilder:
        sample, look = cases.labelled, evidence.look
        return CheckBuilder(self.name, finding, name, sample, self, look, unit=cohort.unit)

    def cohorts_for(self, finding: str, evidence: ModelEvidence) -> list[str]:
        """List the cohorts that label a finding, among those that the policy names for it."""
        named = self.cohorts.get(finding, evidence.external)
        return [
            name
            for name, one in evidence.external.items()
            if name in named and finding in one.cases
        ]


@dataclass(frozen=True)
class GateInput:
    """One finding, on one external cohort that labels it."""

    check: CheckBuilder
    cases: Cases
    evidence: ModelEvidence

    @property
    def scores(self) -> FloatArray:
        return self.cases.scores[CANDIDATE]


class CohortGate(Gate):
    """A gate that is asked about each finding on each external cohort."""

    needs_negatives: ClassVar[bool] = True

    @abstractmethod
    def checks_on(self, given: GateInput) -> Iterator[Check]: ...

    def checks(self, evidence: ModelEvidence) -> Iterator[Check]:
        for finding in self.findings:
            yield from self.checks_for(finding, evidence)

    def checks_for(self, finding: str, evidence: ModelEvidence) -> list[Check]:
        return self.made_for(finding, evidence) or [
            Check.thin(self.name, finding, f"no external cohort has {self._needs} for it")
        ]

    def made_for(self, finding: str, evidence: ModelEvidence) -> list[Check]:
        found = []
        for name in self.cohorts_for(finding, evidence):
            cohort = evidence.external[name]
            cases = cohort.cases[finding]
            # A cohort without negatives serves localisation only.
            if self.needs_negatives and cases.labelled.labels.all():
                continue
            builder = self.builder(finding, name, cases, evidence, cohort)
            made = list(self.checks_on(GateInput(builder, cases, evidence)))
            if made and cohort.is_model_labelled(finding) and not self.accept_model_labels:
                made = [builder.unanswered(MODEL_LABELLED)]
            found += made
        return found

    @property
    def _needs(self) -> str:
        return "labels with negatives" if self.needs_negatives else "boxes"
