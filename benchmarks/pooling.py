"""How often three small hospitals pass together: `python -m benchmarks.pooling`.

Every study is synthetic. The hospitals have 22, 30 and 36 positive patients, and three times as
many negative ones. The floor is 0.75.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from cxrgate.gates.policy import Policy
from cxrgate.gates.simulation import FINDING, SimulatedHospital, judge_simulated
from cxrgate.report.text import markdown_table

STUDIES, POSITIVES, FLOOR = 2000, {"a": 22, "b": 30, "c": 36}, 0.75
# Each hospital's typical AUC, and the standard deviation of hospitals about it, in logits.
SCENARIOS = {
    "All at the floor": ((FLOOR,) * 3, 0),
    "Scattered about the floor": ((FLOOR,) * 3, 0.5),
    "One at 0.65, two at 0.95": ((0.65, 0.95, 0.95), 0),
    "All at 0.9": ((0.9,) * 3, 0),
}


def pass_rates(aucs: Sequence[float], scatter: float) -> tuple[float, float]:
    """Give the shares that pass, and that would if the films were simply thrown together."""
    random = np.random.default_rng(0)
    sites = {name: SimulatedHospital(random, count, 3 * count) for name, count in POSITIVES.items()}
    policy = Policy(findings=[FINDING], auc_floor=FLOOR, pool=list(sites))
    passes = []
    for _ in range(STUDIES):
        true = special.expit(random.normal(special.logit(aucs), scatter))
        cohorts = [
            site.test_set(site.log_odds(auc), name=name)
            for (name, site), auc in zip(sites.items(), true, strict=True)
        ]
        checks = judge_simulated(policy, cohorts).checks
        refusing = {check.gate for check in checks if check.outcome != "pass"}
        passes.append((not refusing, not refusing - {"pooling"}))
    passed, thrown_together = np.mean(passes, axis=0)
    return passed, thrown_together


if __name__ == "__main__":
    rows = [
        [title, *(f"{share:.1%}" for share in pass_rates(*scenario))]
        for title, scenario in SCENARIOS.items()
    ]
    print(markdown_table(["True AUCs", "Passes", "Would pass as one cohort"], rows))
