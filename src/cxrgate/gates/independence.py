"""The gate on whether an external cohort is really new to the model."""

from collections.abc import Iterator

from cxrgate.gates.checks import Check, Outcome
from cxrgate.gates.evidence import ModelEvidence, Provenance
from cxrgate.gates.gate import Gate


class Independence(Gate):
    name = "independence"
    question = "Are the external films new to the model?"

    def checks(self, evidence: ModelEvidence) -> Iterator[Check]:
        if evidence.provenance:
            used = {name for one in self.findings for name in self.cohorts_for(one, evidence)}
            yield from (_check(cohort, evidence.provenance) for cohort in sorted(used))

    def why_not_applied(self, evidence: ModelEvidence) -> str:
        if evidence.provenance:
            return super().why_not_applied(evidence)
        return "score files cannot show it"


def _check(cohort: str, provenance: Provenance) -> Check:
    exposure = provenance.exposures[cohort]
    faults = [
        f"the backbone was pretrained on {hospital}"
        for hospital in provenance.pretrained_on
        if hospital.lower() in (cohort.lower(), *exposure.hospitals)
    ]
    if exposure.copied_films:
        faults.append(f"{exposure.copied_films:,} of its films are training or validation films")
    if exposure.shared_patients:
        faults.append(f"{exposure.shared_patients:,} of its patients are in training or validation")

    clean = "no film, patient or pretraining set was found in common"
    if exposure.namesakes:
        clean += (
            f", if equal patient ids ({exposure.namesakes:,}) belong to other people. "
            "Set `hospital` on both cohorts to settle that"
        )
    outcome = Outcome.FAIL if faults else Outcome.PASS
    reason = "; ".join(faults) or clean
    return Check(
        gate=Independence.name, finding=None, cohort=cohort, outcome=outcome, reason=reason
    )
