"""The gate on how far the AUC falls from the internal test set to an external cohort."""

from collections.abc import Iterator
from dataclasses import replace

from cxrgate.config.section import Share
from cxrgate.gates.checks import Check, Outcome
from cxrgate.gates.evidence import candidate_auc
from cxrgate.gates.gate import CohortGate, GateInput
from cxrgate.stats.roc import bounded_difference


class Generalisation(CohortGate):
    name = "generalisation"
    question = "Does it do as well there as at home?"
    limits = ("max_auc_drop",)
    measures_performance = True

    max_auc_drop: Share | None = None

    def checks_on(self, given: GateInput) -> Iterator[Check]:
        builder, home = given.check, given.evidence.internal
        internal = home.cases.get(builder.finding) if home else None
        if internal is None:
            yield builder.unanswered("there is no internal test set for it")
        elif self.max_auc_drop is not None:
            check = builder.below(
                self.max_auc_drop,
                "AUC drop",
                lambda: bounded_difference(candidate_auc(internal), candidate_auc(given.cases)),
            )
            at_home = replace(builder, sample=internal.labelled).counted()
            if at_home.outcome != Outcome.PASS:
                reason = f"the internal test set has {at_home.reason}"
                thin = at_home.model_dump(include={"outcome", "more_positives"})
                check = check.model_copy(update={"reason": reason, **thin})
            yield check
