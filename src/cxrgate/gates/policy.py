"""The `gates` section: what a model must show. Its keys are those of all the gates."""

from pkgutil import resolve_name
from typing import Any, Self

from pydantic import Field, create_model, model_validator

from cxrgate.config.section import Text
from cxrgate.gates.bounds import Scope
from cxrgate.gates.gate import Gate

# In the order of the dossier.
GATES: list[type[Gate]] = [
    resolve_name("cxrgate.gates.independence:Independence"),
    resolve_name("cxrgate.gates.enough_patients:EnoughPatients"),
    resolve_name("cxrgate.gates.skill:Skill"),
    resolve_name("cxrgate.gates.external_auc:ExternalAuc"),
    resolve_name("cxrgate.gates.generalisation:Generalisation"),
    resolve_name("cxrgate.gates.noninferiority:Noninferiority"),
    resolve_name("cxrgate.gates.localisation:Localisation"),
    resolve_name("cxrgate.gates.operating_point:OperatingPoint"),
    resolve_name("cxrgate.gates.subgroups:Subgroups"),
    resolve_name("cxrgate.gates.calibration:Calibration"),
    resolve_name("cxrgate.gates.shortcuts:Shortcuts"),
]

_KEYS: dict[str, Any] = {
    key: (field.annotation, field) for gate in GATES for key, field in gate.model_fields.items()
}
_Limits: Any = create_model("Limits", __base__=Scope, **_KEYS)


class Policy(_Limits):
    """A limit that is left out switches its gate off, and the verdict says so."""

    approvers: list[Text] = Field(default_factory=list)

    @property
    def gates(self) -> list[Gate]:
        return [gate(**{key: getattr(self, key) for key in gate.model_fields}) for gate in GATES]

    @model_validator(mode="after")
    def _demand_a_performance_gate(self) -> Self:
        performance = [gate for gate in self.gates if gate.measures_performance]
        if not any(gate.is_on for gate in performance):
            raise ValueError(
                "no performance gate is set, so any model would pass. "
                f"Set one of: {', '.join(key for gate in performance for key in gate.limits)}."
            )
        return self

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if len(set(self.findings)) < len(self.findings):
            raise ValueError("findings lists one of them twice. Remove it.")
        for finding in self.cohorts.keys() - self.findings:
            raise ValueError(f'cohorts names "{finding}", which is not under findings. Add it.')
        return self
