"""The `gates` section: what a model must show. Its keys are those of all the gates."""

from pkgutil import resolve_name
from typing import Any

from pydantic import Field, create_model

from cxrgate.data.settings import Text
from cxrgate.gates.bounds import Scope
from cxrgate.gates.gate import Gate

# In the order of the dossier.
GATES: list[type[Gate]] = [
    resolve_name("cxrgate.gates.independence:Independence"),
    resolve_name("cxrgate.gates.enough_patients:EnoughPatients"),
    resolve_name("cxrgate.gates.skill:Skill"),
    resolve_name("cxrgate.gates.external_auc:ExternalAuc"),
    resolve_name("cxrgate.gates.pooling:Pooling"),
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
        return [gate.model_construct(**self._keys_of(gate)) for gate in GATES]

    def model_post_init(self, context: Any, /) -> None:
        """A validator would run again for every verdict that cites this policy."""
        self._demand_a_performance_gate([gate(**self._keys_of(gate)) for gate in GATES])
        self._refuse_contradictions()

    def _keys_of(self, gate: type[Gate]) -> dict[str, Any]:
        return {key: getattr(self, key) for key in gate.model_fields}

    @staticmethod
    def _demand_a_performance_gate(gates: list[Gate]) -> None:
        performance = [gate for gate in gates if gate.measures_performance]
        if not any(gate.is_on for gate in performance):
            raise ValueError(
                "no performance gate is set, so any model would pass. "
                f"Set one of: {', '.join(key for gate in performance for key in gate.limits)}."
            )

    def _refuse_contradictions(self) -> None:
        if len(set(self.findings)) < len(self.findings):
            raise ValueError("findings lists one of them twice. Remove it.")
        for finding in self.cohorts.keys() - self.findings:
            raise ValueError(f'cohorts names "{finding}", which is not under findings. Add it.')
