"""How often each gate passes a model at its limit: `python -m benchmarks.gate_error_rates`.

Every study is synthetic, and has the default minimum of 50 positive and 50 negative patients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

from benchmarks.simulation import CORRELATION_WITHIN_PATIENT
from cxrgate import stats
from cxrgate.evaluation.cases import Cases, Sample
from cxrgate.gates.evidence import CANDIDATE, Baseline, CohortEvidence, ModelEvidence
from cxrgate.gates.judge import judge
from cxrgate.gates.policy import Policy
from cxrgate.render.text_tables import markdown_table
from cxrgate.stats.estimates import FloatArray

STUDIES = 2000
PATIENTS_A_SIDE = 50
FILMS_EACH = (1, 3)
CORRELATION_BETWEEN_MODELS = 0.7
FALSE_MARKS_PER_FILM = 2


class Hospital:
    """Draws scores and marks for patients whose films resemble each other."""

    def __init__(self, random: np.random.Generator, films_each: int) -> None:
        self.random, self.films_each = random, films_each
        patients = np.arange(2 * PATIENTS_A_SIDE).repeat(films_each)
        self.sample = Sample(np.arange(len(patients)), patients < PATIENTS_A_SIDE, patients)

    def noise(self) -> FloatArray:
        shared = self.random.normal(size=2 * PATIENTS_A_SIDE)[self.sample.patients]
        own = self.random.normal(size=len(shared))
        return _mixed(shared, own, np.sqrt(CORRELATION_WITHIN_PATIENT))

    def scores(self, auc: float, noise: FloatArray | None = None) -> FloatArray:
        """Give true log odds."""
        shift = np.sqrt(2) * special.ndtri(auc)
        noise = self.noise() if noise is None else noise
        return shift * (noise + shift * (self.sample.labels - 0.5))

    def cohort_evidence(
        self, log_odds: FloatArray, marks: stats.Marks | None = None
    ) -> CohortEvidence:
        scores, marked = {CANDIDATE: special.expit(log_odds)}, {CANDIDATE: marks} if marks else {}
        images = pd.DataFrame({"sex": "F"}, self.sample.rows)
        return CohortEvidence(
            images, {"mass": Cases("mass", self.sample, scores, self.sample, marked)}
        )


def _mixed(shared: FloatArray, own: FloatArray, correlation: float) -> FloatArray:
    return correlation * shared + np.sqrt(1 - correlation**2) * own


def of_auc(site: Hospital, auc: float) -> ModelEvidence:
    return ModelEvidence({"b": site.cohort_evidence(site.scores(auc))})


def of_drop(site: Hospital, drop: float, *, internal: float = 0.95) -> ModelEvidence:
    return replace(
        of_auc(site, internal - drop), internal=site.cohort_evidence(site.scores(internal))
    )


def of_gain(site: Hospital, gain: float, *, champion: float) -> ModelEvidence:
    shared = site.noise()
    ours = site.scores(champion + gain, _mixed(shared, site.noise(), CORRELATION_BETWEEN_MODELS))
    baseline = Baseline("the champion", True, {"b": {"mass": site.scores(champion, shared)}})
    return ModelEvidence({"b": site.cohort_evidence(ours)}, baselines=[baseline])


def of_lesion_sensitivity(site: Hospital, sensitivity: float) -> ModelEvidence:
    """Half of the false marks score above 0, so 0 is the threshold for one per film."""
    rows, lesions = site.sample.rows, np.flatnonzero(site.sample.labels)
    found = (site.noise() + special.ndtri(sensitivity))[lesions]
    false = np.concatenate([site.noise() for _ in range(FALSE_MARKS_PER_FILM)])
    marks = stats.Marks(len(rows), lesions, found, np.tile(rows, FALSE_MARKS_PER_FILM), false)
    return ModelEvidence({"b": site.cohort_evidence(site.scores(0.9), marks)})


def of_sensitivity(site: Hospital, sensitivity: float) -> ModelEvidence:
    log_odds = site.noise() + special.ndtri(sensitivity)
    return ModelEvidence({"b": site.cohort_evidence(log_odds)}, thresholds={"mass": 0.5})


def of_slope(site: Hospital, slope: float) -> ModelEvidence:
    return ModelEvidence({"b": site.cohort_evidence(site.scores(0.85) / slope)})


def of_intercept(site: Hospital, intercept: float) -> ModelEvidence:
    return ModelEvidence({"b": site.cohort_evidence(site.scores(0.85) - intercept)})


@dataclass(frozen=True)
class Scenario:
    title: str
    limits: dict[str, object]
    draw: Callable[[Hospital, float], ModelEvidence]
    at_limit: float
    good: float


MARGIN = {"noninferiority_margin": 0.05}
# A policy needs a performance gate, and this one stops nothing.
IDLE = {"auc_floor": 0}
SUBGROUP = {"subgroup_auc_floor": 0.7, "subgroups": {"sex": "all"}}
SCENARIOS = [
    Scenario("External AUC", {"auc_floor": 0.75}, of_auc, 0.75, 0.9),
    Scenario("External AUC", {"auc_floor": 0.95}, of_auc, 0.95, 0.995),
    Scenario("AUC drop, from 0.95", {"max_auc_drop": 0.1}, of_drop, 0.1, 0),
    Scenario("AUC gain, on 0.85", MARGIN, partial(of_gain, champion=0.85), -0.05, 0.05),
    Scenario("AUC gain, on 0.97", MARGIN, partial(of_gain, champion=0.97), -0.05, 0.01),
    Scenario("Lesion sensitivity", {"localisation_floor": 0.5}, of_lesion_sensitivity, 0.5, 0.75),
    Scenario("Sensitivity", {"sensitivity_floor": 0.8}, of_sensitivity, 0.8, 0.95),
    Scenario("Subgroup AUC", SUBGROUP, of_auc, 0.7, 0.9),
    Scenario("Calibration slope", IDLE | {"calibration_slope": (0.5, 2)}, of_slope, 0.5, 1),
    Scenario("Calibration slope", IDLE | {"calibration_slope": (0.5, 2)}, of_slope, 2, 1),
    Scenario(
        "Calibration intercept", IDLE | {"calibration_intercept": (-1, 1)}, of_intercept, 1, 0
    ),
]


def pass_rates(
    scenario: Scenario, truth: float, films_each: int, studies: int = STUDIES
) -> tuple[float, float]:
    """Give the shares of studies that pass, and that would if the estimate alone decided."""
    site = Hospital(np.random.default_rng([0, films_each]), films_each)
    policy = Policy.model_validate({"findings": ["mass"], **scenario.limits})
    verdicts = [
        judge(scenario.draw(site, truth), policy, subject={}).verdict for _ in range(studies)
    ]
    return verdicts.count("pass") / studies, 1 - verdicts.count("fail") / studies


def row_of(scenario: Scenario) -> list[str]:
    borderline = [pass_rates(scenario, scenario.at_limit, films) for films in FILMS_EACH]
    good = [pass_rates(scenario, scenario.good, films)[0] for films in FILMS_EACH]
    passed, by_estimate = zip(*borderline, strict=True)

    def shown(shares: Sequence[float]) -> str:
        return " / ".join(f"{share:.1%}" for share in shares)

    return [
        *(scenario.title, f"{scenario.at_limit:g}", shown(passed), shown(by_estimate)),
        *(f"{scenario.good:g}", shown(good)),
    ]


if __name__ == "__main__":
    headings = ["Figure", "Limit", "Passes", "Would pass on the estimate", "A good model", "Passes"]
    print(markdown_table(headings, Parallel(-1)(map(delayed(row_of), SCENARIOS))))
