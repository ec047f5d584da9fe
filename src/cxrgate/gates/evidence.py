"""What the gates are shown of one model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from cxrgate.cohorts.counts import Exposure
from cxrgate.evaluation.cases import Casebook, Cases
from cxrgate.findings import parts_of
from cxrgate.stats.estimates import FloatArray
from cxrgate.tables import Cohort, Predictions, model_labelled

CANDIDATE = "candidate"


@dataclass(frozen=True)
class Exam:
    """The candidate's results on one cohort, for each required finding that the cohort labels."""

    images: pd.DataFrame
    cases: Mapping[str, Cases]
    model_labelled: Collection[str] = ()
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, cohort: Cohort, predictions: Predictions, findings: Sequence[str]) -> Self:
        casebook = Casebook(cohort, {CANDIDATE: predictions})
        labelled = casebook.labelled(findings)
        cases = {finding: casebook.cases(finding) for finding in labelled}
        return cls(cohort.images, cases, model_labelled(cohort.truth))

    def is_model_labelled(self, finding: str) -> bool:
        return any(name in self.model_labelled for name in (finding, *parts_of(finding)))

    def scores(self) -> dict[str, FloatArray]:
        return {finding: cases.scores[CANDIDATE] for finding, cases in self.cases.items()}


@dataclass(frozen=True)
class Rival:
    """A champion, present or past, scored on the same films as the candidate."""

    name: str
    reigns: bool
    scores: Mapping[str, Mapping[str, FloatArray]] | None
    """By cohort, then by each finding that it knows. None if its weights are lost."""


@dataclass(frozen=True)
class Provenance:
    """What training has seen. Score files alone cannot tell."""

    exposures: Mapping[str, Exposure]
    pretrained_on: Sequence[str]


@dataclass(frozen=True)
class ModelEvidence:
    external: Mapping[str, Exam]
    internal: Exam | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    provenance: Provenance | None = None
    rivals: Sequence[Rival] = ()
    probed: Mapping[str, Mapping[str, Cases]] = field(default_factory=dict)
    """The audit's scores on blanked internal films, by finding and then by probe."""
