"""The gate on the AUC in the weakest subgroup."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cxrgate.data.details import group_key, spell_detail
from cxrgate.data.settings import Finding, Share, Text
from cxrgate.gates.checks import Check, worst
from cxrgate.gates.evidence import candidate_auc
from cxrgate.gates.gate import CohortGate, GateInput
from cxrgate.metrics.subgroups import MIN_PATIENTS_TO_NAME, UNKNOWN, subgroups_of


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

    def checks_on(self, given: GateInput) -> Iterator[Check]:
        """Give a check per variable, for its worst group."""
        builder, floor = given.check, self.subgroup_auc_floor or 0
        images = given.evidence.external[builder.cohort].images
        for variable, named in self.subgroups.items():
            found = subgroups_of(images, [variable]) if variable in images else []
            groups = {group_key(one.group): one for one in found}
            if groups.keys() <= {UNKNOWN}:
                yield builder.unanswered(f"the cohort records no {variable}")
                continue
            checks = []
            for name in groups if named == "all" else named:
                key = group_key(name)
                key = key if key in groups else group_key(spell_detail(variable, name))
                if key not in groups:
                    checks.append(builder.unanswered(f"no film has the {variable} {name}"))
                    continue
                cases = given.cases.where(groups[key].films)
                is_nameable = len(set(cases.labelled.patients)) >= MIN_PATIENTS_TO_NAME
                shown = groups[key].group if is_nameable else "a very small group"
                within = replace(builder, sample=cases.labelled)
                checks.append(
                    within.above(floor, f"AUC ({variable}: {shown})", partial(candidate_auc, cases))
                )
            yield worst(checks)

    @model_validator(mode="after")
    def _demand_both(self) -> Self:
        if (self.subgroup_auc_floor is None) == bool(self.subgroups):
            raise ValueError("subgroups and subgroup_auc_floor need each other. Set both.")
        return self
