"""The gate on how far the AUC falls from the internal test set to an external cohort."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cxrgate.data.settings import Share
from cxrgate.data.test_set import Cases
from cxrgate.gates.checks import Check, Outcome
from cxrgate.gates.evidence import candidate_auc
from cxrgate.gates.gate import CohortGate, GateInput
from cxrgate.stats.estimates import Estimate
from cxrgate.stats.roc import bounded_difference


class Generalisation(CohortGate):
    name = "generalisation"
    question = "Does it do as well there as at home?"
    remedy = "A model that learned from more hospitals, or that has been repaired of a shortcut."
    limits = ("max_auc_drop",)
    measures_performance = True

    max_auc_drop: Share | None = None

    def checks_on(self, given: GateInput) -> Iterator[Check]:
        builder, home = given.check, given.evidence.internal
        internal = home.cases.get(builder.finding) if home else None
        if internal is None:
            yield builder.unanswered("there is no internal test set for it")
        elif self.max_auc_drop is not None:
            drop = partial(_drop, internal, given.cases)
            at_best = partial(drop, is_external_exact=True)
            check = builder.below(self.max_auc_drop, "AUC drop", drop, at_best=at_best)
            at_home = replace(builder, sample=internal.labelled).counted()
            if at_home.outcome != Outcome.PASS:
                reason = f"the internal test set has {at_home.reason}"
                thin = {"outcome": at_home.outcome, "reason": reason, "advice": at_home.advice}
                check = check.model_copy(update=thin | {"more_positives": None})
            yield check


def _drop(
    internal: Cases, external: Cases, *, tail: float, is_external_exact: bool = False
) -> Estimate:
    home, away = (candidate_auc(cases, tail=tail) for cases in (internal, external))
    return bounded_difference(
        home, Estimate.symmetric(away.value, 0) if is_external_exact else away
    )
