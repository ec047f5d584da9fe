"""The gate on hospitals that are each too small to be judged alone."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Annotated, Self

from pydantic import Field, model_validator

from cxrgate.data.settings import Name, Share
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError
from cxrgate.gates.gate import Evidence, Gate, Question
from cxrgate.gates.notes import films_and_patients
from cxrgate.gates.verdict import POOLED, Check, Outcome
from cxrgate.gates.wording import Say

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

    def checks(self, evidence: Evidence) -> Iterator[Check]:
        names = self.pool or []
        merged = pooled(evidence, names).external.get(POOLED)
        yield from self._counted_twice(names, evidence)
        for finding in (finding for finding in self.findings if finding not in self.cohorts):
            sites = {own.name: own for own in self.gated_on(finding, evidence) if own.name in names}
            for name in (name for name in names if name not in sites):
                yield self.lacking(finding, Say.COHORT_DOES_NOT_LABEL(), name)
            if merged is None or not sites:
                continue
            question = self.ask(finding, merged, evidence)
            if question.has_unaccepted_labels:
                yield question.unanswered(Say.MODEL_LABELLED())
                continue
            auc = partial(question.figures.pooled_auc, [site[finding] for site in sites.values()])
            yield question.above(self.auc_floor or 0, Say.POOLED_AUC(), auc)
            for site in sites.values():
                yield self._alone(self.ask(finding, site, evidence))

    def _counted_twice(self, names: Sequence[str], evidence: Evidence) -> Iterator[Check]:
        for name, other in combinations(filter(evidence.external.__contains__, names), 2):
            exposure = evidence.external[name].facts.exposure
            if exposure and (shared := exposure.external.get(other)):
                why = Say.COUNTED_TWICE(shared=films_and_patients(shared), other=other)
                yield self.lacking(None, why, name)

    def _alone(self, question: Question) -> Check:
        """No small hospital can clear the floor by its bound, but each must by its estimate."""
        if not (check := question.needing(LEAST_A_SIDE).counted()).passed:
            return check.but(why=Say.TOO_SMALL_TO_POOL(least=LEAST_A_SIDE))
        auc, floor = question.figures.estimate("auc"), self.auc_floor or 0
        outcome, say = Outcome.PASS, Say.ALONE_ABOVE
        if auc.high < floor:
            outcome, say = Outcome.FAIL, Say.ALONE_BELOW
        elif auc.value <= floor:
            outcome, say = Outcome.INSUFFICIENT, Say.ALONE_IN_DOUBT
        figure = {"estimate": auc.value, "limit": floor}
        return check.but(
            outcome=outcome, why=say(**figure), quantity=Say.AUC_ALONE(), side="floor", **figure
        )

    @model_validator(mode="after")
    def _check_the_pool(self) -> Self:
        if self.pool is None:
            return self
        if self.auc_floor is None:
            raise ValueError("pool is judged against auc_floor. Set that too.")
        if len(set(self.pool)) < len(self.pool):
            raise ValueError("pool lists a cohort twice. Remove it.")
        for name in sorted({name for names in self.cohorts.values() for name in names}):
            if name in self.pool:
                raise ValueError(f'"{name}" is under both cohorts and pool. Keep one.')
        return self


def pooled(evidence: Evidence, names: Collection[str]) -> Evidence:
    """Show the named hospitals as one cohort."""
    sites = {name: own for name, own in evidence.external.items() if name in names and own.findings}
    if not sites:
        return evidence
    if POOLED in evidence.external:
        raise InputError(f'"{POOLED}" names the pooled hospitals. Rename that cohort.')
    others = {name: own for name, own in evidence.external.items() if name not in sites}
    merged = TestSet.concat(list(sites.values()), name=POOLED)
    return replace(evidence, external=others | {POOLED: merged})
