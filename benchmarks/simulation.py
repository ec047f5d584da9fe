"""Synthetic reader studies, in which a patient's films resemble each other."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from cxrgate import stats
from cxrgate.stats.estimates import BoolArray, FloatArray, IntArray

PREVALENCE = 0.4
CORRELATION_WITHIN_PATIENT = 0.7
SEPARATION = 1.3
FALSE_MARKS_PER_FILM = 2


@dataclass(frozen=True)
class SimulatedStudy:
    """Two models' output. The first model's scores are the true probabilities."""

    labels: BoolArray
    patients: IntArray
    scores: tuple[FloatArray, FloatArray]
    marks: tuple[stats.Marks, stats.Marks]


def simulate(random: np.random.Generator, people: int, films_each: int = 1) -> SimulatedStudy:
    patients = np.arange(people).repeat(films_each)
    labels = (random.random(people) < PREVALENCE)[patients]
    lesions = np.flatnonzero(labels).repeat(random.integers(1, 3, labels.sum()))

    def noise(films: IntArray) -> FloatArray:
        shared = np.sqrt(CORRELATION_WITHIN_PATIENT) * random.normal(size=people)[patients[films]]
        return shared + np.sqrt(1 - CORRELATION_WITHIN_PATIENT) * random.normal(size=len(films))

    def marks(separation: float) -> stats.Marks:
        false = np.arange(len(labels)).repeat(random.poisson(FALSE_MARKS_PER_FILM, len(labels)))
        seen = random.random(len(lesions)) < 0.9
        found = np.where(seen, noise(lesions) + separation, -np.inf)
        return stats.Marks(len(labels), lesions, found, false, noise(false))

    def probabilities(evidence: FloatArray) -> FloatArray:
        return special.expit(SEPARATION * (evidence - SEPARATION / 2) + special.logit(PREVALENCE))

    films = np.arange(len(labels))
    evidence = noise(films) + SEPARATION * labels
    scores = probabilities(evidence), probabilities(evidence + 0.7 * noise(films))
    return SimulatedStudy(labels, patients, scores, (marks(1.0), marks(0.6)))
