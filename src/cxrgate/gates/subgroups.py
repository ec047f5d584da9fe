"""The gate on the AUC in the weakest subgroup."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cxrgate.data.details import group_key, spell_detail
from cxrgate.data.settings import Finding, Share, Text
from cxrgate.gates.gate import CohortGate, Question
from cxrgate.gates.verdict import Check, worst
from cxrgate.gates.wording import Say
from cxrgate.metrics.subgroups import (
    MIN_PATIENTS_TO_NAME,
    UNKNOWN,
    Subgroup,
    subgroups_of,
)


class Subgroups(CohortGate):
    name = "subgroups"
    question = "Does it hold in every subgroup?"
    remedy = "A model that learned from more films of the weak group."
    limits = ("subgroup_auc_floor",)
    measures_performance = True

    subgroup_auc_floor: Share | None = None
    subgroups: dict[Finding, Literal["all"] | Annotated[list[Text], Field(min_length=1)]] = Field(
        default_factory=dict
    )

    def checks_on(self, question: Question) -> Iterator[Check]:
        """Give a check per variable, for its worst group."""
        images = question.test_set.images
        for variable, named in self.subgroups.items():
            found = subgroups_of(images, [variable]) if variable in images else []
            groups = {group_key(subgroup.group): subgroup for subgroup in found}
            if groups.keys() <= {UNKNOWN}:
                yield question.unanswered(Say.NOT_RECORDED(variable=variable))
                continue
            checks = []
            for name in groups if named == "all" else named:
                keys = group_key(name), group_key(spell_detail(variable, name))
                if subgroup := next(filter(None, map(groups.get, keys)), None):
                    checks.append(self._within(subgroup, question))
                else:
                    why = Say.EMPTY_GROUP(variable=variable, group=name)
                    checks.append(question.unanswered(why))
            yield worst(checks)

    def _within(self, subgroup: Subgroup, question: Question) -> Check:
        question = question.within(question.cases.filter(subgroup.films))
        figure = Say.AUC_IN_SMALL_GROUP(variable=subgroup.variable)
        if len(set(question.sample.patients)) >= MIN_PATIENTS_TO_NAME:
            figure = Say.AUC_IN_GROUP(variable=subgroup.variable, group=subgroup.group)
        auc = partial(question.figures.estimate, "auc")
        return question.above(self.subgroup_auc_floor or 0, figure, auc)

    @model_validator(mode="after")
    def _demand_both(self) -> Self:
        if (self.subgroup_auc_floor is None) == bool(self.subgroups):
            raise ValueError("subgroups and subgroup_auc_floor need each other. Set both.")
        return self
