"""The gate on whether an external cohort is really new to the model."""

from cxrgate.gates.evidence import Provenance
from cxrgate.gates.verdict import Check, Outcome

GATE = "independence"


def independence(cohort: str, provenance: Provenance) -> Check:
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
    return Check(gate=GATE, finding=None, cohort=cohort, outcome=outcome, reason=reason)
