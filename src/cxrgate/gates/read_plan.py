"""How many reads a policy needs: simulated hospitals, drawn from and judged by the real code."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from cxrgate.data.predictions import ModelCard
from cxrgate.data.test_set import Cases, Sample, TestSet
from cxrgate.gates.gate import History
from cxrgate.gates.policy import Policy
from cxrgate.gates.simulation import CANDIDATE, COHORT, UNKNOWABLE
from cxrgate.gates.verdict import NO_PERFORMANCE_GATE, Look
from cxrgate.sampling.design import Stratification, allocate, draw, stratify

HOSPITALS, DRAWS_EACH = 20, 5
READS = (200, 400, 800, 1600, 3200, 6400)
# A sample of one hospital's scores and labels has nothing for these to judge either.
BEYOND_A_SAMPLE = (*UNKNOWABLE, "localisation", "generalisation")


@dataclass(frozen=True, kw_only=True)
class ExpectedHospital:
    """What a hospital is taken to be like. The model is calibrated, and its scores are binormal."""

    films: int
    auc: float
    prevalence: dict[str, float]
    reports_find: float
    reports_flag: float
    """The share of the negative films that they call positive."""

    def simulate(self, random: np.random.Generator) -> dict[str, pd.DataFrame]:
        shift, tables = np.sqrt(2) * special.ndtri(self.auc), {}
        for finding, share in self.prevalence.items():
            label = random.random(self.films) < share
            log_ratio = shift * (random.normal(size=self.films) + shift * (label - 0.5))
            chance = np.where(label, self.reports_find, self.reports_flag)
            tables[finding] = pd.DataFrame(
                {
                    "label": label,
                    "score": special.expit(log_ratio + special.logit(share)),
                    "report": (random.random(self.films) < chance).astype(np.float64),
                }
            )
        return tables


def gates_left_out(policy: Policy) -> list[str]:
    return [gate.name for gate in policy.gates if gate.is_set and gate.name in BEYOND_A_SAMPLE]


def chances_by_reads(
    policy: Policy, expected: ExpectedHospital, look: Look, power: float
) -> Iterator[tuple[int, float, float]]:
    """Yield reads, and the chances of passing with and without a design, until `power` is met."""
    off = {
        key: None for gate in policy.gates if gate.name in BEYOND_A_SAMPLE for key in gate.limits
    }
    policy = policy.model_copy(update={"cohorts": {}, "subgroups": {}, "confounders": [], **off})
    # Youden's point is where a film is as likely under either class.
    card = ModelCard(name=CANDIDATE, findings=policy.findings, thresholds=expected.prevalence)
    random = np.random.default_rng(0)
    hospitals = [expected.simulate(random) for _ in range(HOSPITALS)]

    def passes(tables: dict[str, pd.DataFrame], strata: Stratification, reads: int) -> bool:
        counts = allocate(strata.sizes, strata.shares, reads)
        rows = draw(strata.names, counts, np.arange(expected.films), random)
        weights = np.asarray(strata.names.iloc[rows].map(strata.sizes / counts), np.float64)
        places, cases = np.arange(len(rows)), {}
        for finding, table in tables.items():
            sample = Sample(places, table["label"].to_numpy()[rows], places, weights)
            scores = {CANDIDATE: table["score"].to_numpy()[rows]}
            cases[finding] = Cases(finding, sample, scores, sample, {})
        test_set = TestSet(COHORT, pd.DataFrame({"image_id": places}), cases)
        checks = policy.judge([test_set], card, History(look)).checks
        return all(check.passed for check in checks if check.gate != NO_PERFORMANCE_GATE)

    at_random = Stratification.single(expected.films)
    for reads in sorted({min(reads, expected.films) for reads in READS}):
        outcomes = []
        for tables in hospitals:
            scores = {finding: own["score"].to_numpy()[None] for finding, own in tables.items()}
            reports = {finding: own["report"].to_numpy() for finding, own in tables.items()}
            both = stratify(scores, reports, reads), at_random
            outcomes += [[passes(tables, own, reads) for own in both] for _ in range(DRAWS_EACH)]
        designed, plain = np.mean(outcomes, axis=0)
        yield reads, designed, plain
        if designed >= power:
            return
