"""The gate on whether a model's boxes find the lesions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cxrgate.data.settings import Share
from cxrgate.gates.gate import CohortGate, Evidence, Question
from cxrgate.gates.verdict import Check
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.fixed_box import FIXED_BOX, with_fixed_box
from cxrgate.metrics.names import LESION_SENSITIVITY, lesion_sensitivity_at

OVERLAPS = (0.5, 0.75, 0.9)
# A fixed box that finds more than this share of the lesions leaves little room above it.
MOST = 0.5
# Closer boxes count only for a model that finds about as many lesions as the fixed box.
LEVEL_WITHIN = 0.1


class LesionGate(CohortGate):
    """A gate on the films that have boxes."""

    needs_negatives = False

    localisation_floor: Share | None = None
    pointing_floor: Share | None = None
    """The least share of boxed films on which a heat map must peak within the lesion."""

    def judges_heat_maps(self, evidence: Evidence) -> bool:
        """Tell whether the model's maps are judged by pointing, in place of their outlines."""
        outputs = (own.predictions.get(evidence.card.name) for own in evidence.test_sets)
        has_maps = any(output and output.peaks is not None for output in outputs)
        return has_maps and self.pointing_floor is not None

    def notes(self, evidence: Evidence) -> Iterator[Message]:
        unboxed: dict[str, list[Message]] = {}
        for finding in self.findings:
            for test_set in self.gated_on(finding, evidence):
                positives = test_set[finding].labelled.labels.sum()
                if count := positives - test_set[finding].localisable.labels.sum():
                    said = Say.UNBOXED(count=count, positives=positives, finding=finding)
                    unboxed.setdefault(test_set.name, []).append(said)
        for cohort, counts in unboxed.items():
            yield Say.UNBOXED_POSITIVES(cohort=cohort, counts=counts)


class Localisation(LesionGate):
    name = "localisation"
    question = "Do its boxes find the lesion?"
    remedy = "A model whose boxes find more lesions, such as a detector that learned from boxes."
    limits = ("localisation_floor",)
    measures_performance = True

    def checks(self, evidence: Evidence) -> Iterator[Check]:
        if not self.judges_heat_maps(evidence):
            yield from super().checks(evidence)

    def why_not_applied(self, evidence: Evidence) -> Message:
        return Say.JUDGED_BY_POINTING()

    def checks_on(self, question: Question) -> Iterator[Check]:
        question = replace(question, sample=question.cases.localisable, needs="positives")
        if not question.sample.labels.any():
            return
        if not question.figures.has(LESION_SENSITIVITY):
            yield question.unanswered(Say.NO_MARKS())
            return
        yield question.above(self.localisation_floor or 0, LESION_SENSITIVITY)
        if len(question.cases.lesion_boxes):
            yield _against_a_fixed_box(question)


def _against_a_fixed_box(question: Question) -> Check:
    """Where a fixed box finds most lesions, as it does hearts, a model can beat it by closeness."""
    cases, model, tried = question.cases, question.evidence.card.name, []
    for iou in OVERLAPS:
        ours = question.sample.match(cases.lesion_boxes, cases.mark_boxes[model], iou=iou)
        both = with_fixed_box(replace(cases, marks={model: ours}), question.test_set.images, iou)
        figures = question.figures.on(both)
        hits = figures.of(FIXED_BOX).estimate(LESION_SENSITIVITY).value
        lead = partial(figures.lesion_lead, FIXED_BOX)
        figure = Say.LEAD(hits=hits) if iou == OVERLAPS[0] else Say.CLOSER_LEAD(hits=hits, iou=iou)
        tried.append(check := question.above(0, figure, lead))
        if check.passed or hits <= MOST or lead().value < -LEVEL_WITHIN:
            break
    else:
        fixed = both.marks[FIXED_BOX]
        if hits == 1 and (budget := len(fixed.false_films) / fixed.films / 2):
            # The lesions never move, so all there is to read is which films have one.
            found = partial(figures.estimate, lesion_sensitivity_at(budget))
            tried.append(question.above(1 / 2, Say.WITH_FEWER_MARKS(), found))
    return min(tried, key=lambda check: check.outcome.severity)
