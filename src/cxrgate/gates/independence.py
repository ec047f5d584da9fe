"""The gate on whether an external cohort is really new to the model."""

from collections.abc import Iterator

from cxrgate.data.counts import Exposure, Shared
from cxrgate.data.findings import canonical_name
from cxrgate.data.settings import Text
from cxrgate.datasets.leakage import hospital_key
from cxrgate.gates.checks import Check, Outcome
from cxrgate.gates.evidence import ModelEvidence, Provenance
from cxrgate.gates.gate import Gate

DECLARED = "declared, not verified"
SPLIT_NAMES = {"train": "training", "validation": "validation", "test": "internal test"}


class Independence(Gate):
    name = "independence"
    question = "Are the external films new to the model?"
    remedy = (
        "An external cohort from another hospital, which shares no film or patient with the others."
    )
    keeps_hospitals_apart = True

    same_hospital_waiver: Text | None = None

    def checks(self, evidence: ModelEvidence) -> Iterator[Check]:
        if provenance := evidence.provenance:
            for name in self._gated(evidence):
                if check := self._check(name, provenance, _have_patients(name, evidence)):
                    yield check

    def caveats(self, evidence: ModelEvidence) -> Iterator[str]:
        if not (provenance := evidence.provenance):
            return
        gated = self._gated(evidence)
        for name in provenance.exposures:
            if name not in gated:
                if faults := self._faults(name, provenance):
                    yield f"{name} is not independent, and was not gated: {'; '.join(faults)}."
                continue
            if waived := self._waived(name, provenance):
                yield f"{name} {waived}."
            if not provenance.is_ready_made and provenance.exposures[name].without_hospital:
                yield f"Whether {name} is another hospital was not checked."
            if not provenance.is_ready_made and not _have_patients(name, evidence):
                yield f"Without patient ids, {name} could not be searched for shared patients."

    def why_not_applied(self, evidence: ModelEvidence) -> str:
        if not (provenance := evidence.provenance):
            return "score files cannot show it"
        if not self._gated(evidence):
            return super().why_not_applied(evidence)
        if provenance.is_ready_made:
            return "what the model was trained on is not declared"
        return "the films are not here to be searched, and no hospital is named"

    def _gated(self, evidence: ModelEvidence) -> list[str]:
        return sorted({name for one in self.findings for name in self.cohorts_for(one, evidence)})

    def _check(self, cohort: str, provenance: Provenance, have_patients: bool) -> Check | None:
        """Give no pass where nothing could be checked."""
        faults = self._faults(cohort, provenance)
        if not (said := faults or _nothing_found(cohort, provenance, have_patients)):
            return None
        if waived := self._waived(cohort, provenance):
            said = [*said, f"it {waived}"]
        return Check(
            gate=self.name,
            finding=None,
            cohort=cohort,
            outcome=Outcome.FAIL if faults else Outcome.PASS,
            reason="; ".join(said),
        )

    def _faults(self, cohort: str, provenance: Provenance) -> list[str]:
        exposure = provenance.exposures[cohort]
        faults = [
            f"the backbone was pretrained on {hospital}"
            for hospital in provenance.pretrained_on
            if hospital_key(hospital) in map(hospital_key, (cohort, *exposure.hospitals))
        ]
        faults += _leaks(exposure)
        if (origin := _home_origin(cohort, provenance)) and not self.same_hospital_waiver:
            faults.append(f"it {origin}, and gates.same_hospital_waiver gives no reason for that")
        return faults

    def _waived(self, cohort: str, provenance: Provenance) -> str:
        if self.same_hospital_waiver and (origin := _home_origin(cohort, provenance)):
            return f'{origin}, which the policy waives: "{self.same_hospital_waiver}"'
        return ""


def _leaks(exposure: Exposure) -> list[str]:
    splits = {SPLIT_NAMES[split]: shared for split, shared in exposure.splits.items()}
    totals = Shared(films=exposure.copied_films, patients=exposure.shared_patients)
    return [
        f"it shares {in_films_and_patients(shared)} with the {split} split"
        for split, shared in (splits or {"training or validation": totals}).items()
        if shared
    ]


def _have_patients(cohort: str, evidence: ModelEvidence) -> bool:
    return all(one.names_patients for one in (evidence.external[cohort], evidence.internal) if one)


def _nothing_found(cohort: str, provenance: Provenance, have_patients: bool) -> list[str]:
    exposure = provenance.exposures[cohort]
    if provenance.is_ready_made:
        if provenance.declared is None:
            return []
        sources = ", ".join(provenance.declared) or "no hospital's films"
        said = f"it was trained on {sources} ({DECLARED}), and those films were not searched"
        if cohort in exposure.without_hospital:
            said += f". Only the cohort's name was compared: set `hospital` on {cohort}"
        return [said]
    if exposure.films_searched:
        return [_nothing_in_common(exposure, have_patients)]
    if exposure.without_hospital:
        return []
    return ["the hospitals' names were compared, but its films are not here to be searched"]


def _nothing_in_common(exposure: Exposure, have_patients: bool) -> str:
    said = f"no film{', patient' * have_patients} or pretraining set was found in common"
    if not exposure.splits:
        said += " (the internal test split was not searched)"
    if exposure.namesakes:
        said += f", if equal patient ids ({exposure.namesakes:,}) belong to other people"
    if exposure.without_hospital:
        cohorts = " and ".join(exposure.without_hospital)
        said += f". Whether it is another hospital was not checked: set `hospital` on {cohorts}"
    return said


def _home_origin(name: str, provenance: Provenance) -> str:
    """Say so if a cohort comes from a hospital that this model learned from."""
    exposure = provenance.exposures[name]
    for source in provenance.declared or ():
        # As whole words, so that "NIH ChestX-ray14" is known for nih.
        words = f"_{canonical_name(source)}_"
        is_its_hospital = any(f"_{canonical_name(one)}_" in words for one in exposure.hospitals)
        if is_its_hospital or canonical_name(source) == canonical_name(name):
            return f"comes from {source}, on which the model was trained ({DECLARED})"
    hospitals = {
        hospital
        for cohort, common in exposure.same_hospital.items()
        if provenance.training_cohorts is None or cohort in provenance.training_cohorts
        for hospital in common
    }
    return f"comes from the training hospital ({', '.join(sorted(hospitals))})" if hospitals else ""


def in_films_and_patients(shared: Shared) -> str:
    counts = {"film": shared.films, "patient": shared.patients}
    return " and ".join(_number(count, noun) for noun, count in counts.items() if count)


def _number(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
