"""What the gates are shown of one model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from cxrgate.data.counts import Exposure
from cxrgate.data.findings import parts_of
from cxrgate.data.tables import INTERNAL, Cohort, Predictions, model_labelled
from cxrgate.data.test_set import Cases, JoinedTables
from cxrgate.gates.looks import Look
from cxrgate.stats.estimates import TAIL, Estimate, FloatArray
from cxrgate.stats.roc import bounded_auc

CANDIDATE = "candidate"
POOLED = "pooled"


@dataclass(frozen=True)
class CohortEvidence:
    """The candidate's results on one cohort, for each required finding that the cohort labels."""

    images: pd.DataFrame
    cases: Mapping[str, Cases]
    model_labelled: Collection[str] = ()
    names_patients: bool = True
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many films were listed and are not in `images`, by what they lack."""

    @classmethod
    def of(cls, cohort: Cohort, predictions: Predictions, findings: Sequence[str]) -> Self:
        joined = JoinedTables(cohort, {CANDIDATE: predictions})
        labelled = joined.labelled(findings)
        cases = {finding: joined.cases(finding) for finding in labelled}
        return cls(cohort.images, cases, model_labelled(cohort.truth))

    @property
    def unit(self) -> str:
        """What is counted."""
        return "patients" if self.names_patients else "films"

    def is_model_labelled(self, finding: str) -> bool:
        return any(name in self.model_labelled for name in (finding, *parts_of(finding)))

    def scores(self) -> dict[str, FloatArray]:
        return {finding: cases.scores[CANDIDATE] for finding, cases in self.cases.items()}


@dataclass(frozen=True)
class Baseline:
    """A champion, present or past, scored on the same films as the candidate."""

    name: str
    is_champion: bool
    scores: Mapping[str, Mapping[str, FloatArray]] | None
    """By cohort, then by each finding that it knows. None if its weights are lost."""


@dataclass(frozen=True)
class Provenance:
    """What training has seen. Score files alone cannot tell."""

    exposures: Mapping[str, Exposure]
    pretrained_on: Sequence[str]
    training_cohorts: Collection[str] | None = None
    """None stands for every internal and extra cohort."""
    is_ready_made: bool = False
    declared: Sequence[str] | None = None
    """What a ready-made model is said to have been trained on, if anything is said."""


@dataclass(frozen=True)
class ModelEvidence:
    external: Mapping[str, CohortEvidence]
    internal: CohortEvidence | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    provenance: Provenance | None = None
    baselines: Sequence[Baseline] = ()
    if_no_baseline: str = "there was no champion to compare it with"
    """Why there are no `baselines`, if there are none."""
    reliance: Mapping[str, Mapping[str, Mapping[str, Any]]] = field(default_factory=dict)
    """The audit's rows on transplants, by finding and then by metric."""
    audited: str = INTERNAL
    """The cohort whose films the audit changed."""
    cannot_be_probed: str | None = None
    """Why the audit could change no film, if the model or the films are not here."""
    look: Look = field(default_factory=Look)
    caveats: Sequence[str] = ()
    """Whole sentences on what the reader of a verdict must know, and no check says."""


def candidate_auc(cases: Cases, *, tail: float = TAIL) -> Estimate:
    sample = cases.labelled
    return bounded_auc(sample.labels, cases.scores[CANDIDATE], sample.patients, tail=tail)
