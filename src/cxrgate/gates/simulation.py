"""Synthetic studies, judged by the real gates: how often would such a model pass?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from cxrgate import stats
from cxrgate.data.predictions import ModelCard
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import Cases, Sample, TestSet
from cxrgate.gates.gate import History, Rival
from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import NO_PERFORMANCE_GATE, Look, Verdict
from cxrgate.stats.estimates import FloatArray

FINDING, COHORT, CANDIDATE, CHAMPION = "finding", "external", "candidate", "champion"
STUDIES = 400
CORRELATION_WITHIN_PATIENT = 0.7
FALSE_MARKS_PER_FILM = 2
# These turn on the films themselves, or on how they divide into groups.
UNKNOWABLE = ("independence", "pooling", "pointing", "subgroups", "shortcuts", "strata")


class SimulatedHospital:
    """Draws binormal scores, and marks, for patients whose films resemble each other."""

    def __init__(
        self, random: np.random.Generator, positives: int, negatives: int, films_each: int = 1
    ) -> None:
        self.random = random
        patients = np.arange(positives + negatives).repeat(films_each)
        self.sample = Sample(
            np.arange(len(patients)), patients < positives, patients, np.ones(len(patients))
        )
        self.images = pd.DataFrame({"image_id": self.sample.rows})

    def noise(self) -> FloatArray:
        shared = self.random.normal(size=self.sample.patients[-1] + 1)[self.sample.patients]
        own = self.random.normal(size=len(shared))
        return mixed(shared, own, np.sqrt(CORRELATION_WITHIN_PATIENT))

    def log_odds(self, auc: float, noise: FloatArray | None = None) -> FloatArray:
        """Give the true ones, so that the model is calibrated."""
        shift, labels = np.sqrt(2) * special.ndtri(auc), self.sample.labels
        noise = self.noise() if noise is None else noise
        return shift * (noise + shift * (labels - 0.5)) + special.logit(labels.mean())

    def marks(self, sensitivity: float) -> stats.Marks:
        """Half of the false marks score above 0, so 0 is the threshold for one per film."""
        rows, lesions = self.sample.rows, np.flatnonzero(self.sample.labels)
        found = (self.noise() + special.ndtri(sensitivity))[lesions]
        false = np.concatenate([self.noise() for _ in range(FALSE_MARKS_PER_FILM)])
        return stats.Marks(len(rows), lesions, found, np.tile(rows, FALSE_MARKS_PER_FILM), false)

    def test_set(
        self,
        log_odds: FloatArray,
        *,
        name: str = COHORT,
        marks: stats.Marks | None = None,
        champion: FloatArray | None = None,
    ) -> TestSet:
        """Give the candidate's scores and any marks, and any champion's scores."""
        scores = {CANDIDATE: special.expit(log_odds)}
        scores |= {} if champion is None else {CHAMPION: special.expit(champion)}
        cases = Cases(
            FINDING, self.sample, scores, self.sample, {CANDIDATE: marks} if marks else {}
        )
        return TestSet(name, self.images, {FINDING: cases})


def judge_simulated(
    policy: Policy,
    test_sets: Sequence[TestSet],
    *,
    threshold: float | None = None,
    look: Look | None = None,
) -> Verdict:
    """Judge the candidate of some simulated test sets, against their champion if they have one."""
    thresholds = {} if threshold is None else {FINDING: threshold}
    card = ModelCard(name=CANDIDATE, findings=[FINDING], thresholds=thresholds)
    rivals = [Rival(CHAMPION)] if CHAMPION in test_sets[0][FINDING].scores else []
    return policy.judge(test_sets, card, History(look or Look(), rivals))


def mixed(shared: FloatArray, own: FloatArray, correlation: float) -> FloatArray:
    return correlation * shared + np.sqrt(1 - correlation**2) * own


@dataclass(frozen=True, kw_only=True)
class Expectation:
    """What a model is really like, for every finding and at every external hospital."""

    auc: float
    internal_auc: float
    lesion_sensitivity: float | None
    correlation: float
    """Of its scores with those of a champion that is just as good."""

    def judged(self, policy: Policy, site: SimulatedHospital, look: Look) -> Verdict:
        """Draw one study. Its validation and internal test sets are as large as the external."""
        noise = site.noise()
        champion = site.log_odds(self.auc, mixed(noise, site.noise(), self.correlation))
        validation = special.expit(site.log_odds(self.internal_auc))
        marks = None if self.lesion_sensitivity is None else site.marks(self.lesion_sensitivity)
        # Only a policy that sets the margin is taken to have a champion.
        rival = None if policy.noninferiority_margin is None else champion
        test_sets = [
            site.test_set(site.log_odds(self.auc, noise), marks=marks, champion=rival),
            site.test_set(site.log_odds(self.internal_auc), name=INTERNAL),
        ]
        threshold = stats.youden_threshold(site.sample.labels, validation)
        return judge_simulated(policy, test_sets, threshold=threshold, look=look)


@dataclass(frozen=True)
class Chances:
    of_policy: float
    of_gate: dict[str, float]
    left_out: list[str]
    """Gates of the policy that were not simulated, and can only lower the chance."""


def chances_of_passing(
    policy: Policy,
    model: Expectation,
    *,
    positives: int,
    negatives: int,
    cohorts: int,
    look: Look,
    studies: int = STUDIES,
) -> Chances:
    """Simulate one finding at one hospital, and take the others to be alike and independent."""
    unknown = [*UNKNOWABLE, *(["localisation"] if model.lesion_sensitivity is None else [])]
    left_out = [gate for gate in policy.gates if gate.is_on and gate.name in unknown]
    switched_off = {key: None for gate in left_out for key in gate.limits}
    single = policy.model_copy(
        update={
            "findings": [FINDING],
            "cohorts": {},
            "subgroups": {},
            "confounders": [],
            **switched_off,
        }
    )
    site = SimulatedHospital(np.random.default_rng(0), positives, negatives)
    applied: Counter[str] = Counter()
    passes = 0
    for _ in range(studies):
        checks = model.judged(single, site, look).checks
        checks = [check for check in checks if check.gate != NO_PERFORMANCE_GATE]
        refusing = {check.gate for check in checks if not check.passed}
        applied.update({check.gate: int(check.gate not in refusing) for check in checks})
        passes += not refusing
    tests = sum(len(policy.cohorts.get(finding, ())) or cohorts for finding in policy.findings)
    return Chances(
        (passes / studies) ** tests,
        {gate: (count / studies) ** tests for gate, count in applied.items()},
        [gate.name for gate in left_out],
    )
