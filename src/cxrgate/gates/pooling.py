"""The gate on hospitals that are each too small to be judged alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Annotated, Self

from pydantic import Field, model_validator

from cxrgate.data.settings import Name, Share
from cxrgate.data.test_set import Cases
from cxrgate.gates.bounds import MODEL_LABELLED, CheckBuilder
from cxrgate.gates.checks import Check, Outcome
from cxrgate.gates.evidence import POOLED, ModelEvidence, candidate_auc
from cxrgate.gates.gate import Gate
from cxrgate.gates.independence import in_films_and_patients
from cxrgate.gates.together import together
from cxrgate.stats.estimates import Estimate
from cxrgate.stats.pooling import random_effects_auc

LEAST_A_SIDE = 10


class Pooling(Gate):
    """The other gates see the pooled hospitals as one cohort, and this one keeps them apart."""

    name = "pooling"
    question = "Does it hold across the small hospitals, and at each?"
    remedy = "A model that does as well at each of the small hospitals."
    limits = ("pool",)
    measures_performance = True
    is_expected = False
    keeps_hospitals_apart = True

    pool: Annotated[list[Name], Field(min_length=2)] | None = None
    auc_floor: Share | None = None

    def checks(self, evidence: ModelEvidence) -> Iterator[Check]:
        names = self.pool or []
        merged = together(evidence, names).external.get(POOLED)
        yield from self._counted_twice(names, evidence)
        for finding in (one for one in self.findings if one not in self.cohorts):
            sites = {
                name: evidence.external[name].cases[finding]
                for name in self.cohorts_for(finding, evidence)
                if name in names
            }
            for name in (one for one in names if one not in sites):
                yield Check.thin(self.name, finding, "the cohort does not label it", name)
            if merged is None or not sites:
                continue
            builder = self.builder(finding, POOLED, merged.cases[finding], evidence, merged)
            if merged.is_model_labelled(finding) and not self.accept_model_labels:
                yield builder.unanswered(MODEL_LABELLED)
                continue
            auc = partial(pooled_auc, list(sites.values()))
            yield builder.above(self.auc_floor or 0, "random-effects AUC", auc)
            for name, cases in sites.items():
                yield self._alone(replace(builder, cohort=name, sample=cases.labelled), cases)

    def _counted_twice(self, names: Sequence[str], evidence: ModelEvidence) -> Iterator[Check]:
        exposures = evidence.provenance.exposures if evidence.provenance else {}
        for name, other in combinations([one for one in names if one in exposures], 2):
            if shared := exposures[name].external.get(other):
                yield Check(
                    gate=self.name,
                    finding=None,
                    cohort=name,
                    outcome=Outcome.INSUFFICIENT,
                    reason=f"it shares {in_films_and_patients(shared)} with {other}, which the "
                    "pool would count twice. Take them out of one cohort",
                )

    def _alone(self, builder: CheckBuilder, cases: Cases) -> Check:
        """No small hospital can clear the floor by its bound, but each must by its estimate."""
        least = dict.fromkeys(["min_positives", "min_negatives"], LEAST_A_SIDE)
        builder, floor = replace(builder, scope=self.model_copy(update=least)), self.auc_floor or 0
        check = builder.counted()
        if check.outcome != Outcome.PASS:
            reason = f"a pooled hospital needs {LEAST_A_SIDE} of each, and this has fewer"
            return check.model_copy(update={"reason": reason})
        auc = candidate_auc(cases, tail=self.tail_at(builder.look))
        outcome, how = Outcome.PASS, "is above"
        if auc.high < floor:
            outcome, how = Outcome.FAIL, "is, with its whole interval, below"
        elif auc.value <= floor:
            outcome, how = Outcome.INSUFFICIENT, "may be there by chance, but is not above"
        figure = {"figure": "AUC alone", "estimate": auc.value, "limit": floor, "side": "floor"}
        reason = f"AUC {auc.value:.3f} {how} {floor:g}"
        return check.model_copy(update=figure | {"outcome": outcome, "reason": reason})

    @model_validator(mode="after")
    def _check_the_pool(self) -> Self:
        if self.pool is None:
            return self
        if self.auc_floor is None:
            raise ValueError("pool is judged against auc_floor. Set that too.")
        if len(set(self.pool)) < len(self.pool):
            raise ValueError("pool lists a cohort twice. Remove it.")
        for name in sorted({one for names in self.cohorts.values() for one in names}):
            if name in self.pool:
                raise ValueError(f'"{name}" is under both cohorts and pool. Keep one.')
        return self


def pooled_auc(sites: Sequence[Cases], *, tail: float) -> Estimate:
    counts = (cases.labelled.counts() for cases in sites)
    pairs = [min(one["patients_pos"], one["patients_neg"]) for one in counts]
    return random_effects_auc([candidate_auc(cases) for cases in sites], pairs, tail=tail)
