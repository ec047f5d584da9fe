"""The gate that no policy can lower: the scores must be better than a coin's."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import Cases
from cxrgate.gates.bounds import CheckBuilder
from cxrgate.gates.checks import Check, Outcome, worst
from cxrgate.gates.evidence import CANDIDATE, ModelEvidence, candidate_auc
from cxrgate.gates.gate import CohortGate, GateInput
from cxrgate.stats.roc import auc_against_chance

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

    def checks_on(self, given: GateInput) -> Iterator[Check]:
        yield _against_chance(given.check, given.cases)

    def checks_for(self, finding: str, evidence: ModelEvidence) -> list[Check]:
        checks = [*self.made_for(finding, evidence), *self._at_home(finding, evidence)]
        return [worst(checks)] if checks else []

    def caveats(self, evidence: ModelEvidence) -> Iterator[str]:
        if untested := [one for one in self.findings if not self._at_home(one, evidence)]:
            why = "too few internal test films" if evidence.internal else "no internal test set"
            yield f"Skill at its own hospital was not checked for {', '.join(untested)}: {why}."

    def why_not_applied(self, evidence: ModelEvidence) -> str:
        return "no cohort has both positive and negative films"

    def _at_home(self, finding: str, evidence: ModelEvidence) -> list[Check]:
        """No policy asked for an internal test set, so the want of one holds nobody up."""
        home = evidence.internal
        if home is None or (cases := home.cases.get(finding)) is None:
            return []
        builder = self.builder(finding, INTERNAL, cases, evidence, home)
        check = _against_chance(replace(builder, scope=self.on_any_count()), cases)
        if check.outcome == Outcome.PASS:
            return [check]
        return [check] if check.bound is not None and candidate_auc(cases).high < USEFUL_AUC else []


def _against_chance(builder: CheckBuilder, cases: Cases) -> Check:
    sample = cases.labelled
    auc = partial(auc_against_chance, sample.labels, cases.scores[CANDIDATE], sample.patients)
    return builder.above(CHANCE, "AUC", auc)
