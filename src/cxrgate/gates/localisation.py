"""The gate on whether a model's boxes find the lesions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

from pydantic import model_validator

from cxrgate import stats
from cxrgate.data.settings import Share, Text
from cxrgate.data.test_set import Cases
from cxrgate.gates.bounds import CheckBuilder, with_normal_bounds
from cxrgate.gates.checks import Check, Outcome
from cxrgate.gates.evidence import CANDIDATE, ModelEvidence
from cxrgate.gates.gate import WAIVED, CohortGate, GateInput
from cxrgate.metrics.fixed_box import FixedBox
from cxrgate.stats.froc import paired_sensitivity_at

OVERLAPS = (0.5, 0.75, 0.9)
# A fixed box that finds more than this share of the lesions leaves little room above it.
MOST = 0.5
# Closer boxes count only for a model that finds about as many lesions as the fixed box.
LEVEL_WITHIN = 0.1


class Localisation(CohortGate):
    name = "localisation"
    question = "Does it point at the lesion?"
    remedy = "A model whose boxes find more lesions, such as a detector that learned from boxes."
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
            if len(given.cases.lesion_boxes):
                images = given.evidence.external[builder.cohort].images
                yield _against_a_fixed_box(builder, given.cases, FixedBox.of(given.cases, images))

    def caveats(self, evidence: ModelEvidence) -> Iterator[str]:
        for name, cohort in evidence.external.items():
            counts = []
            gated = [one for one in self.findings if name in self.cohorts_for(one, evidence)]
            for cases in (cohort.cases[finding] for finding in gated):
                ill, boxed = cases.labelled.labels.sum(), cases.localisable.labels.sum()
                if boxed < ill:
                    counts.append(f"{ill - boxed:,} of {ill:,} for {cases.finding}")
            if counts:
                yield (
                    f"Localisation was not tested on the positive films of {name} that have no "
                    f"box: {'; '.join(counts)}."
                )

    def why_not_applied(self, evidence: ModelEvidence) -> str:
        if self.localisation_waiver:
            return WAIVED + self.localisation_waiver
        return super().why_not_applied(evidence)

    @model_validator(mode="after")
    def _refuse_both(self) -> Self:
        if self.localisation_floor is not None and self.localisation_waiver:
            raise ValueError("localisation has both a floor and a waiver. Remove one.")
        return self


def _against_a_fixed_box(builder: CheckBuilder, cases: Cases, baseline: FixedBox) -> Check:
    """Where a fixed box finds most lesions, as it does hearts, a model can beat it by closeness."""
    sample, tried = cases.localisable, []
    for iou in OVERLAPS:
        ours = sample.match(cases.lesion_boxes, cases.mark_boxes[CANDIDATE], iou=iou)
        fixed = baseline.marks(iou)
        hits = stats.sensitivity_at(fixed, 1).value
        closeness = "" if iou == OVERLAPS[0] else f" at an overlap of {iou:g}"
        figure = f"lead over a fixed box (which finds {hits:.0%}{closeness})"
        lead = partial(paired_sensitivity_at, ours, fixed, 1, patients=sample.patients)
        tried.append(check := builder.above(0, figure, with_normal_bounds(lead)))
        if check.outcome == Outcome.PASS or hits <= MOST or lead().value < -LEVEL_WITHIN:
            break
    else:
        if hits == 1 and (budget := len(fixed.false_films) / fixed.films / 2):
            # The lesions never move, so all there is to read is which films have one.
            found = partial(stats.sensitivity_at, ours, budget, patients=sample.patients)
            figure = "lesion sensitivity (at half of a fixed box's false marks)"
            tried.append(builder.above(1 / 2, figure, found))
    return min(tried, key=lambda check: check.outcome.severity)
