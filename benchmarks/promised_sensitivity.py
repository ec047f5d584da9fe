"""How often a threshold truly reaches its target: `python -m benchmarks.promised_sensitivity`.

Every study is synthetic, so each threshold's true sensitivity and specificity are known.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from cxrgate import stats
from cxrgate.gates.simulation import SimulatedHospital
from cxrgate.report.text import markdown_table

STUDIES, TARGET, CONFIDENCE, AUC = 2000, 0.9, 0.95, 0.9
SHIFT = np.sqrt(2) * special.ndtri(AUC)


class Outcome(NamedTuple):
    kept: float
    specificity: float


def promises_kept(
    patients: int, films_each: int, confidence: float | None, studies: int = STUDIES
) -> Outcome:
    site = SimulatedHospital(np.random.default_rng(0), patients, 1, films_each)
    labels, ids = site.sample.labels, site.sample.patients
    thresholds = np.array(
        [
            stats.threshold_for_sensitivity(
                labels, site.noise() + SHIFT * labels, TARGET, confidence=confidence, patients=ids
            )
            for _ in range(studies)
        ]
    )
    kept = special.ndtr(SHIFT - thresholds) >= TARGET
    return Outcome(float(kept.mean()), float(special.ndtr(thresholds).mean()))


if __name__ == "__main__":
    rows = [
        [f"{patients}", f"{films_each}"]
        + [
            f"{share:.1%}"
            for confidence in (None, CONFIDENCE)
            for share in promises_kept(patients, films_each, confidence)
        ]
        for patients, films_each in ((30, 1), (50, 1), (200, 1), (50, 3))
    ]
    headings = ["Positive patients", "Films each", "Reached", "Specificity"]
    print(markdown_table([*headings, "Reached, with confidence", "Specificity then"], rows))
