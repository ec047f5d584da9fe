"""The gate that no policy can lower: the scores must be better than a coin's."""

from collections.abc import Iterator
from dataclasses import replace

from cxrgate.gates.gate import CohortGate, Evidence, Question
from cxrgate.gates.verdict import Check, worst
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.figures import ALPHA

CHANCE = 0.5
# An internal test set that cannot rule this out, nor chance, is too small to show anything.
USEFUL_AUC = 0.75


class Skill(CohortGate):
    """It counts as no gate on performance, since a model can beat chance and be of no use."""

    name = "skill"
    question = "Is it better than chance?"
    remedy = (
        "A model that has learned the finding. First check that its outputs and the labels are "
        "not mixed up."
    )
    ranks_or_calls = True

    def checks_on(self, question: Question) -> Iterator[Check]:
        yield _against_chance(question)

    def checks_for(self, finding: str, evidence: Evidence) -> list[Check]:
        checks = [*self.on_each_cohort(finding, evidence), *self._at_home(finding, evidence)]
        return [worst(checks)] if checks else []

    def notes(self, evidence: Evidence) -> Iterator[Message]:
        if untested := [name for name in self.findings if not self._at_home(name, evidence)]:
            yield (Say.SKILL_UNCLEAR if evidence.internal else Say.SKILL_UNCHECKED)(
                findings=untested
            )

    def why_not_applied(self, evidence: Evidence) -> Message:
        return Say.ONE_CLASS_ONLY()

    def _at_home(self, finding: str, evidence: Evidence) -> list[Check]:
        """No policy asked for an internal test set, so the want of one holds nobody up."""
        if evidence.internal is None or finding not in evidence.internal.findings:
            return []
        question = self.ask(finding, evidence.internal, evidence).needing(1)
        if (check := _against_chance(question)).passed:
            return [check]
        figures = replace(question.figures, alpha=ALPHA)
        is_useless = check.bound is not None and figures.estimate("auc").high < USEFUL_AUC
        return [check] if is_useless else []


def _against_chance(question: Question) -> Check:
    return question.above(CHANCE, Say.AUC(), question.figures.auc_against_chance)
