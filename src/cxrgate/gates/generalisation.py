"""The gate on how far the AUC falls from the internal test set to an external cohort."""

from collections.abc import Iterator
from functools import partial

from cxrgate.data.settings import Share
from cxrgate.gates.gate import CohortGate, Question
from cxrgate.gates.verdict import Check
from cxrgate.gates.wording import Say


class Generalisation(CohortGate):
    name = "generalisation"
    question = "Does it do as well there as at home?"
    remedy = "A model that learned from more hospitals, or that has been repaired of a shortcut."
    limits = ("max_auc_drop",)
    measures_performance = True
    ranks_or_calls = True

    max_auc_drop: Share | None = None

    def checks_on(self, question: Question) -> Iterator[Check]:
        home, finding = question.evidence.internal, question.cases.finding
        if home is None or finding not in home.findings:
            yield question.unanswered(Say.NO_INTERNAL_SET())
            return
        drop = partial(question.figures.auc_drop, home[finding])
        check = question.below(
            self.max_auc_drop or 0, Say.AUC_DROP(), drop, if_endless=partial(drop, if_endless=True)
        )
        if (at_home := question.within(home[finding]).counted()).passed:
            yield check
        else:
            why = Say.TOO_FEW_AT_HOME(too_few=at_home.why)
            yield check.but(
                outcome=at_home.outcome, why=why, advice=at_home.advice, more_positives=None
            )
