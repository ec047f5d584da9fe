"""The gate on how far the AUC falls from the internal test set to an external cohort."""

from collections.abc import Iterator
from functools import partial

from cxrgate.data.settings import Share
from cxrgate.data.test_set import TestSet
from cxrgate.gates.gate import CohortGate, Evidence, Question
from cxrgate.gates.verdict import Check
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.case_mix import CaseMix
from cxrgate.metrics.figures import Figures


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

    def notes(self, evidence: Evidence) -> Iterator[Message]:
        home = evidence.internal
        for finding in self.findings:
            if home and finding in home.findings and home[finding].labelled.has_both_classes:
                for away in self.gated_on(finding, evidence):
                    yield from self._on_case_mix(evidence.card.name, finding, home, away)

    def _on_case_mix(
        self, model: str, finding: str, home: TestSet, away: TestSet
    ) -> Iterator[Message]:
        """Name case mix where it accounts for half of a drop that is past the limit."""
        usual, mix = CaseMix.of(home, finding), CaseMix.of(away, finding)
        if not (usual and mix and mix.has_both):
            return
        before, after = (Figures(own[finding], model).estimate("auc").value for own in (home, away))
        adjusted = before - mix.auc_at(usual.share_with_other, model)
        if before - after > max(self.max_auc_drop or 0, 2 * adjusted):
            yield Say.CASE_MIX(
                finding=finding,
                cohort=away.name,
                away=mix.share_with_other,
                home=usual.share_with_other,
                drop=before - after,
                adjusted=adjusted,
            )
