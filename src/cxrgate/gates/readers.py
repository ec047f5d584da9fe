"""The gate against the hospital's own radiologists."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cxrgate.data.settings import Share
from cxrgate.data.test_set import TestSet
from cxrgate.gates.gate import CohortGate, Evidence, Question
from cxrgate.gates.verdict import Check
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.readers import Panel


class Readers(CohortGate):
    name = "readers"
    question = "Is it as good as the radiologists?"
    remedy = "A model that finds about as many cases as they do, for as few false alarms."
    limits = ("reader_margin",)
    measures_performance = True
    is_expected = False

    reader_margin: Share | None = None

    def checks_on(self, question: Question) -> Iterator[Check]:
        if question.cases.reads is None:
            return
        panel, figures = Panel.of(question.cases), question.figures
        if len(panel.comparable) < 2:
            say = Say.TOO_FEW_BESIDES_THE_PANEL if panel.made_truth else Say.TOO_FEW_READERS
            yield question.unanswered(say())
            return
        read = np.concatenate([reading.films for reading in panel.comparable.values()])
        counted = question.cases.filter(
            np.isin(np.arange(len(question.test_set.images)), question.sample.rows[read])
        )
        lead = partial(panel.lead_of, figures.model, alpha=figures.alpha)
        quantity = Say.READER_LEAD(readers=len(panel.comparable))
        check = question.within(counted).above(-(self.reader_margin or 0), quantity, lead)
        # More patients do not narrow the part of the interval that comes from the readers.
        is_open = check.advice and check.advice.is_a(Say.WOULD_SETTLE, Say.CANNOT_SETTLE)
        yield check.but(more_positives=None, advice=Say.MORE_READERS()) if is_open else check

    def checks_for(self, finding: str, evidence: Evidence) -> list[Check]:
        return self.on_each_cohort(finding, evidence) or [self.lacking(finding, Say.NO_READS())]

    def notes(self, evidence: Evidence) -> Iterator[Message]:
        for test_set in evidence.external.values():
            yield from on_the_panel(test_set)


def on_the_panel(test_set: TestSet) -> Iterator[Message]:
    """Name any findings for which the readers are scored against each other."""
    if findings := [cases.finding for cases in test_set.labelled if Panel.of(cases).made_truth]:
        yield Say.SCORED_AGAINST_OTHERS(cohort=test_set.name, findings=findings)
