"""The gate on whether an external cohort is really new to the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from cxrgate.data.cohort import Exposure
from cxrgate.data.identity import hospital_key, names_hospital
from cxrgate.data.predictions import TrainingSources
from cxrgate.gates.gate import Evidence, Gate
from cxrgate.gates.notes import films_and_patients
from cxrgate.gates.verdict import Check, Outcome
from cxrgate.gates.wording import Message, Say

SPLIT_NAMES = {"train": "training", "validation": "validation", "test": "internal test"}


class Independence(Gate):
    name = "independence"
    question = "Are the external films new to the model?"
    remedy = (
        "An external cohort from another hospital, which shares no film or patient with the others."
    )
    keeps_hospitals_apart = True

    def checks(self, evidence: Evidence) -> Iterator[Check]:
        gated, training = self._gated(evidence), evidence.card.training
        if gated and training and training.is_imported and training.declared is None:
            yield self.lacking(None, Say.TRAINING_UNDECLARED(), waiver="trained_on")
        for search in _searches(evidence):
            if search.cohort in gated:
                yield from self._checks_on(search)

    def notes(self, evidence: Evidence) -> Iterator[Message]:
        gated = self._gated(evidence)
        for search in _searches(evidence):
            cohort = search.cohort
            if cohort not in gated:
                if faults := [*search.leaks(), *filter(None, [search.home_origin()])]:
                    yield Say.UNGATED_DEPENDENT(cohort=cohort, faults=faults)
                continue
            if not search.training.is_imported and search.exposure.without_hospital:
                yield Say.HOSPITAL_UNCHECKED(cohort=cohort)
            if not search.training.is_imported and not search.has_patients:
                yield Say.PATIENTS_UNSEARCHED(cohort=cohort)

    def why_not_applied(self, evidence: Evidence) -> Message:
        if not (training := evidence.card.training):
            return Say.SCORES_CANNOT_SHOW()
        if not training.is_searchable:
            return Say.TRAINING_FILMS_GONE()
        if not self._gated(evidence):
            return super().why_not_applied(evidence)
        return Say.TRAINING_UNKNOWN() if training.is_imported else Say.NOTHING_TO_SEARCH()

    def _gated(self, evidence: Evidence) -> set[str]:
        return {own.name for finding in self.findings for own in self.gated_on(finding, evidence)}

    def _checks_on(self, search: "_Search") -> Iterator[Check]:
        """Give no pass where nothing could be checked."""
        answer = partial(Check, gate=self.name, finding=None, cohort=search.cohort)
        if leaks := search.leaks():
            yield answer(outcome=Outcome.FAIL, why=Say.NOT_INDEPENDENT(faults=leaks))
        if origin := search.home_origin():
            why = Say.ORIGIN_UNEXCUSED(origin=origin)
            yield answer(outcome=Outcome.FAIL, why=why, waiver="same_hospital")
        is_clear = not leaks and (not origin or self.waiver("same_hospital"))
        if is_clear and (found := search.what_was_compared()):
            yield answer(outcome=Outcome.PASS, why=found)


@dataclass(frozen=True)
class _Search:
    """One external cohort, held against what a model has learned from."""

    cohort: str
    exposure: Exposure
    training: TrainingSources
    has_patients: bool

    def leaks(self) -> list[Message]:
        """List what no waiver excuses."""
        pretrained = filter(self._is_from, self.training.pretrained_on)
        return [
            *(Say.PRETRAINED_ON(hospital=hospital) for hospital in pretrained),
            *(
                Say.SHARES_WITH_SPLIT(shared=films_and_patients(shared), split=SPLIT_NAMES[split])
                for split, shared in self.exposure.splits.items()
                if shared
            ),
        ]

    def home_origin(self) -> Message | None:
        """Say so if the cohort comes from a hospital that this model learned from."""
        for source in filter(self._is_from, self.training.declared or ()):
            return Say.FROM_DECLARED(source=source)
        common = (self.exposure.same_hospital.get(name, ()) for name in self.training.cohorts)
        hospitals = sorted({hospital for names in common for hospital in names})
        return Say.FROM_HOME(hospitals=hospitals) if hospitals else None

    def what_was_compared(self) -> Message | None:
        exposure, unnamed = self.exposure, self.exposure.without_hospital
        if self.training.is_imported:
            if (declared := self.training.declared) is None:
                return None
            return Say.DECLARED(
                sources=list(declared) or Say.NO_SOURCES(),
                unnamed=Say.ONLY_NAME_COMPARED(cohort=self.cohort)
                if self.cohort in unnamed
                else None,
            )
        if not exposure.films_searched:
            return None if unnamed else Say.NAMES_COMPARED()
        return (Say.NOTHING_SHARED if self.has_patients else Say.NO_FILM_SHARED)(
            unnamed=Say.HOSPITAL_UNNAMED(cohorts=unnamed) if unnamed else None,
        )

    def _is_from(self, source: str) -> bool:
        # A cohort's own name may be a common word, so it counts only as the whole of a source's.
        return hospital_key(source) == hospital_key(self.cohort) or any(
            names_hospital(source, hospital) for hospital in self.exposure.hospitals
        )


def _searches(evidence: Evidence) -> Iterator[_Search]:
    training, home = evidence.card.training, evidence.internal
    # A leak into today's training films says nothing of a model that learned from other ones.
    for name, test_set in sorted(evidence.external.items()):
        if training and training.is_searchable and test_set.facts.exposure:
            has_patients = all(own.facts.names_patients for own in (test_set, home) if own)
            yield _Search(name, test_set.facts.exposure, training, has_patients)
