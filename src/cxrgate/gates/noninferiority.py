"""The gate against the champion, and against the best before it, so that margins cannot add up."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from cxrgate.data.settings import Share
from cxrgate.gates.gate import CohortGate, Evidence, Question
from cxrgate.gates.verdict import Check, worst
from cxrgate.gates.wording import Message, Say


class Noninferiority(CohortGate):
    name = "noninferiority"
    question = "Is it no worse than the champion?"
    remedy = "A model that is at least about as good as the champion."
    limits = ("noninferiority_margin",)
    defaults: ClassVar = {"noninferiority_margin": 0.05}
    measures_performance = True
    ranks_or_calls = True

    noninferiority_margin: Share | None = None

    def checks_on(self, question: Question) -> Iterator[Check]:
        margin, past = self.limit("noninferiority_margin"), []
        for rival in question.evidence.history.rivals:
            if rival.is_lost:
                yield question.unanswered(Say.CHAMPION_LOST(champion=rival.title))
            elif rival.name in question.cases.scores:
                gain = partial(question.figures.auc_gain, rival.name)
                check = question.above(-margin, Say.AUC_GAIN(rival=rival.title), gain)
                if rival.is_champion:
                    yield check
                else:
                    past.append(check)
        if past:
            yield worst(past)

    def checks_for(self, finding: str, evidence: Evidence) -> list[Check]:
        """A first model has nobody to be compared with, and is not held up for it."""
        return self.on_each_cohort(finding, evidence)

    def why_not_applied(self, evidence: Evidence) -> Message:
        if evidence.history.rivals:
            return Say.CHAMPIONS_KNOW_NONE()
        reasons = {"champion": Say.IS_CHAMPION, "former champion": Say.WAS_CHAMPION}
        return reasons.get(evidence.history.standing, Say.NO_CHAMPION)()
