"""How often each gate passes a model at its limit: `python -m benchmarks.gate_error_rates`.

Every study is synthetic, and has the default minimum of 50 positive and 50 negative patients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy import special

from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import TestSet
from cxrgate.gates.policy import Policy
from cxrgate.gates.simulation import FINDING, SimulatedHospital, judge_simulated, mixed
from cxrgate.gates.verdict import Look
from cxrgate.report.text import markdown_table

STUDIES = 2000
PATIENTS_A_SIDE = 50
FILMS_EACH = (1, 3)
CORRELATION_BETWEEN_MODELS = 0.7
FLOOR, GOOD_AUCS = 0.75, (0.85, 0.9)
MOST_PATIENTS_A_SIDE = 2000


def of_auc(site: SimulatedHospital, auc: float) -> list[TestSet]:
    return [site.test_set(site.log_odds(auc))]


def of_weak_auc(site: SimulatedHospital, auc: float) -> list[TestSet]:
    """True log odds would be constant at an AUC of 0.5, and could never pass by luck."""
    shift = np.sqrt(2) * special.ndtri(auc)
    return [site.test_set(site.noise() + shift * site.sample.labels)]


def of_drop(site: SimulatedHospital, drop: float, *, internal: float = 0.95) -> list[TestSet]:
    return [*of_auc(site, internal - drop), site.test_set(site.log_odds(internal), name=INTERNAL)]


def of_gain(site: SimulatedHospital, gain: float, *, champion: float) -> list[TestSet]:
    shared = site.noise()
    ours = site.log_odds(champion + gain, mixed(shared, site.noise(), CORRELATION_BETWEEN_MODELS))
    return [site.test_set(ours, champion=site.log_odds(champion, shared))]


def of_lesion_sensitivity(site: SimulatedHospital, sensitivity: float) -> list[TestSet]:
    return [site.test_set(site.log_odds(0.9), marks=site.marks(sensitivity))]


def of_sensitivity(site: SimulatedHospital, sensitivity: float) -> list[TestSet]:
    """The negatives lie well below the threshold."""
    log_odds = site.noise() + np.where(site.sample.labels, special.ndtri(sensitivity), -1)
    return [site.test_set(log_odds)]


def of_slope(site: SimulatedHospital, slope: float) -> list[TestSet]:
    return [site.test_set(site.log_odds(0.85) / slope)]


def of_intercept(site: SimulatedHospital, intercept: float) -> list[TestSet]:
    return [site.test_set(site.log_odds(0.85) - intercept)]


@dataclass(frozen=True)
class Scenario:
    title: str
    limits: dict[str, object]
    draw: Callable[[SimulatedHospital, float], list[TestSet]]
    at_limit: float
    good: float
    threshold: float | None = None


MARGIN = {"noninferiority_margin": 0.05}
# A policy needs a performance gate, and this one leaves it all to the gate on skill.
IDLE = {"auc_floor": 0}
SUBGROUP = {"subgroup_auc_floor": 0.7, "subgroups": {"sex": "all"}}
SCENARIOS = [
    Scenario("AUC, under a floor of 0", IDLE, of_weak_auc, 0.5, 0.75),
    Scenario("External AUC", {"auc_floor": 0.75}, of_auc, 0.75, 0.9),
    Scenario("External AUC", {"auc_floor": 0.9}, of_auc, 0.9, 0.98),
    Scenario("AUC drop, from 0.95", {"max_auc_drop": 0.1}, of_drop, 0.1, 0),
    Scenario("AUC gain, on 0.85", MARGIN, partial(of_gain, champion=0.85), -0.05, 0.05),
    Scenario("AUC gain, on 0.97", MARGIN, partial(of_gain, champion=0.97), -0.05, 0.01),
    Scenario("Lesion sensitivity", {"localisation_floor": 0.5}, of_lesion_sensitivity, 0.5, 0.75),
    Scenario("Sensitivity", {"sensitivity_floor": 0.8}, of_sensitivity, 0.8, 0.95, 0.5),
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
    random = np.random.default_rng([0, films_each])
    site = SimulatedHospital(random, PATIENTS_A_SIDE, PATIENTS_A_SIDE, films_each)
    site.images["sex"] = "F"
    policy = Policy.model_validate({"findings": [FINDING], **scenario.limits})
    verdicts = [
        judge_simulated(policy, scenario.draw(site, truth), threshold=scenario.threshold).verdict
        for _ in range(studies)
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


def among_eleven(auc: float, policy: Policy, random: np.random.Generator) -> tuple[bool, int]:
    """Try eleven independent models, the worst case. Only the first has `auc`, if it is good."""
    site, look = SimulatedHospital(random, PATIENTS_A_SIDE, PATIENTS_A_SIDE), Look(candidates=11)
    tries = (of_auc(site, auc) for _ in range(11 if auc == FLOOR else 1))
    return any(judge_simulated(policy, drawn, look=look).passed for drawn in tries), PATIENTS_A_SIDE


def adding_as_advised(
    auc: float, policy: Policy, random: np.random.Generator, *, candidates: int = 1
) -> tuple[bool, int]:
    """Add the fewest patients that any verdict advises, until one passes or none advises any."""
    site = SimulatedHospital(random, MOST_PATIENTS_A_SIDE, MOST_PATIENTS_A_SIDE)
    drawn = [site.test_set(site.log_odds(auc)) for _ in range(candidates if auc == FLOOR else 1)]
    patients, look = PATIENTS_A_SIDE, Look(candidates=candidates)
    while True:
        so_far = site.sample.patients % MOST_PATIENTS_A_SIDE < patients
        verdicts = [judge_simulated(policy, [own.filter(so_far)], look=look) for own in drawn]
        passed = any(verdict.verdict == "pass" for verdict in verdicts)
        advised = [check.more_positives for verdict in verdicts for check in verdict.checks]
        more = min(filter(None, advised), default=MOST_PATIENTS_A_SIDE)
        if passed or patients + more > MOST_PATIENTS_A_SIDE:
            return passed, patients
        patients, look = patients + more, look.next


type Habit = Callable[[float, Policy, np.random.Generator], tuple[bool, int]]

HABITS: dict[str, Habit] = {
    "Eleven candidates": among_eleven,
    "Adding positives as advised": adding_as_advised,
    "Both": partial(adding_as_advised, candidates=11),
}


def promotion_rate(
    habit: Habit, auc: float, *, corrected: bool, studies: int = STUDIES
) -> tuple[float, float]:
    """Give the share of studies that promote a model, and their mean number of positives."""
    policy = Policy(findings=[FINDING], auc_floor=FLOOR, correct_for_looks=corrected)
    random = np.random.default_rng(0)
    passed, positives = np.mean([habit(auc, policy, random) for _ in range(studies)], axis=0)
    return passed, positives


def row_of_habit(title: str, corrected: bool) -> list[str]:
    rate = partial(promotion_rate, HABITS[title], corrected=corrected)
    good = ["{:.1%}, with {:.0f} positives".format(*rate(auc)) for auc in GOOD_AUCS]
    return [title, "yes" if corrected else "no", f"{rate(FLOOR)[0]:.1%}", *good]


if __name__ == "__main__":
    headings = ["Figure", "Limit", "Passes", "Would pass on the estimate", "A good model", "Passes"]
    print(markdown_table(headings, Parallel(-1)(map(delayed(row_of), SCENARIOS))), end="\n\n")
    headings = ["Habit", "Corrected", "At the floor", *(f"An AUC of {auc}" for auc in GOOD_AUCS)]
    rows = (delayed(row_of_habit)(title, fix) for title in HABITS for fix in (False, True))
    print(markdown_table(headings, Parallel(-1)(rows)))
