"""The gate on whether an external cohort is really new to the model."""

from collections.abc import Iterator

from cxrgate.cohorts.counts import Exposure, Shared
from cxrgate.config.section import Text
from cxrgate.gates.checks import Check, Outcome
from cxrgate.gates.evidence import ModelEvidence, Provenance
from cxrgate.gates.gate import Gate

SPLIT_NAMES = {"train": "training", "validation": "validation", "test": "internal test"}


class Independence(Gate):
    name = "independence"
    question = "Are the external films new to the model?"

    same_hospital_waiver: Text | None = None

    def checks(self, evidence: ModelEvidence) -> Iterator[Check]:
        if evidence.provenance:
            used = {name for one in self.findings for name in self.cohorts_for(one, evidence)}
            yield from (self._check(cohort, evidence.provenance) for cohort in sorted(used))

    def why_not_applied(self, evidence: ModelEvidence) -> str:
        if evidence.provenance:
            return super().why_not_applied(evidence)
        return "score files cannot show it"

    def _check(self, cohort: str, provenance: Provenance) -> Check:
        exposure = provenance.exposures[cohort]
        faults = [
            f"the backbone was pretrained on {hospital}"
            for hospital in provenance.pretrained_on
            if hospital.lower() in (cohort.lower(), *exposure.hospitals)
        ]
        faults += _leaks(exposure)
        if (origin := _home_origin(exposure, provenance)) and not self.same_hospital_waiver:
            faults.append(f"it {origin}, and gates.same_hospital_waiver gives no reason for that")
        remarks = _remarks(exposure, provenance, self.same_hospital_waiver)
        said = [*(faults or [_nothing_found(exposure)]), *(f"it {one}" for one in remarks)]
        return Check(
            gate=self.name,
            finding=None,
            cohort=cohort,
            outcome=Outcome.FAIL if faults else Outcome.PASS,
            reason="; ".join(said),
        )


def independence_caveats(provenance: Provenance, waiver: str | None) -> list[str]:
    """Say what makes the held-out films less evidence than they seem, though it fails no check."""
    caveats = [
        f"Cohort {cohort} {remark}."
        for cohort, exposure in provenance.exposures.items()
        for remark in _remarks(exposure, provenance, waiver)
    ]
    if provenance.test_set_aside:
        caveats.append(f"The internal test split {_set_aside(provenance.test_set_aside)}.")
    return caveats


def _leaks(exposure: Exposure) -> list[str]:
    splits = {SPLIT_NAMES[split]: shared for split, shared in exposure.splits.items()}
    totals = Shared(films=exposure.copied_films, patients=exposure.shared_patients)
    return [
        f"it shares {_counted(shared)} with the {split} split"
        for split, shared in (splits or {"training or validation": totals}).items()
        if shared
    ]


def _nothing_found(exposure: Exposure) -> str:
    said = "no film, patient or pretraining set was found in common"
    if not exposure.splits:
        said += " (the internal test split was not searched)"
    if exposure.namesakes:
        said += (
            f", if equal patient ids ({exposure.namesakes:,}) belong to other people. "
            "Set `hospital` on both cohorts to settle that"
        )
    return said


def _home_origin(exposure: Exposure, provenance: Provenance) -> str:
    """Say so if a cohort comes from a hospital that this model learned from."""
    hospitals = {
        hospital
        for cohort, common in exposure.same_hospital.items()
        if provenance.training_cohorts is None or cohort in provenance.training_cohorts
        for hospital in common
    }
    return f"comes from the training hospital ({', '.join(sorted(hospitals))})" if hospitals else ""


def _remarks(exposure: Exposure, provenance: Provenance, waiver: str | None) -> Iterator[str]:
    if waiver and (origin := _home_origin(exposure, provenance)):
        yield f'{origin}, which the policy waives: "{waiver}"'
    if exposure.set_aside:
        yield _set_aside(exposure.set_aside)
    # No gate pools cohorts and each must pass alone, so an overlap gains no pass and costs none.
    for other, shared in exposure.external.items():
        overlap = f"shares {_counted(shared)} with {other}"
        yield f"{overlap}, so the two are not separate hospitals' evidence"


def _set_aside(films: int) -> str:
    return f"had {_number(films, 'film')} set aside, so that copies count once"


def _counted(shared: Shared) -> str:
    counts = {"film": shared.films, "patient": shared.patients}
    return " and ".join(_number(count, noun) for noun, count in counts.items() if count)


def _number(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
