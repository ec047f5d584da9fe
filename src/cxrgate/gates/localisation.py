"""The gate on whether a model's boxes find the lesions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

from pydantic import model_validator

from cxrgate import stats
from cxrgate.config.section import Share, Text
from cxrgate.gates.checks import Check
from cxrgate.gates.evidence import CANDIDATE, ModelEvidence
from cxrgate.gates.gate import WAIVED, CohortGate, GateInput


class Localisation(CohortGate):
    name = "localisation"
    question = "Does it point at the lesion?"
    limits = ("localisation_floor",)
    measures_performance = True
    needs_negatives = False

    localisation_floor: Share | None = None
    localisation_waiver: Text | None = None

    def checks_on(self, given: GateInput) -> Iterator[Check]:
        sample, marks = given.cases.localisable, given.cases.marks.get(CANDIDATE)
        builder = replace(given.check, sample=sample, needs="positives")
        if not sample.labels.any():
            return
        if marks is None:
            yield builder.unanswered("the model gives no boxes")
        elif self.localisation_floor is not None:
            found = partial(stats.sensitivity_at, marks, 1, patients=sample.patients)
            yield builder.above(self.localisation_floor, "lesion sensitivity", found)

    def why_not_applied(self, evidence: ModelEvidence) -> str:
        if self.localisation_waiver:
            return WAIVED + self.localisation_waiver
        return super().why_not_applied(evidence)

    @model_validator(mode="after")
    def _refuse_both(self) -> Self:
        if self.localisation_floor is not None and self.localisation_waiver:
            raise ValueError("localisation has both a floor and a waiver. Remove one.")
        return self
