"""How often each 95% interval holds the true value: `python -m benchmarks.coverage`."""

from functools import cache

import numpy as np

from benchmarks.simulation import SimulatedStudy, simulate
from cxrgate import stats
from cxrgate.report.text import markdown_table
from cxrgate.stats.froc import paired_sensitivity_at

PATIENTS = 200
POPULATION = 500_000
STUDIES = 2000


def estimates(study: SimulatedStudy, *, by_patient: bool) -> dict[str, stats.Estimate]:
    patients = study.patients if by_patient else None
    labels, scores, marks = study.labels, study.scores[0], study.marks[0]
    first, second = (stats.afroc(model, patients=patients) for model in study.marks)
    of_positives = study.patients[labels] if by_patient else None
    return {
        "auc": stats.delong(labels, scores, patients=patients),
        "auc difference": stats.paired_delong(labels, *study.scores, patients=patients),
        "average precision": stats.average_precision(labels, scores, patients=patients),
        "sensitivity": stats.proportion(scores[labels] >= 0.4, patients=of_positives),
        "brier": stats.brier(labels, scores, patients=patients),
        "calibration slope": stats.calibration_slope(labels, scores, patients=patients),
        "calibration intercept": stats.calibration_intercept(labels, scores, patients=patients),
        "wafroc": first.estimate(),
        "wafroc difference": stats.paired_jackknife(first, second),
        "lesion sensitivity": stats.sensitivity_at(marks, 1, patients=patients),
        "lesion sensitivity difference": paired_sensitivity_at(*study.marks, 1, patients=patients),
    }


@cache
def true_values() -> dict[str, float]:
    population = simulate(np.random.default_rng(0), POPULATION)
    return {name: one.value for name, one in estimates(population, by_patient=False).items()}


def coverage(films_each: int, *, by_patient: bool, studies: int) -> dict[str, float]:
    random = np.random.default_rng(films_each)
    results = [
        estimates(simulate(random, PATIENTS, films_each), by_patient=by_patient)
        for _ in range(studies)
    ]
    return {
        name: float(np.mean([one[name].low <= truth <= one[name].high for one in results]))
        for name, truth in true_values().items()
    }


if __name__ == "__main__":
    designs = {
        "One film each": coverage(1, by_patient=True, studies=STUDIES),
        "Four films, clustered": coverage(4, by_patient=True, studies=STUDIES),
        "Four films, patients ignored": coverage(4, by_patient=False, studies=STUDIES),
    }
    rows = [[name, *(f"{one[name]:.1%}" for one in designs.values())] for name in true_values()]
    print(markdown_table(["Interval", *designs], rows))
