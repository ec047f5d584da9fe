"""The reader gate's false passes, and a real model beside real radiologists.

    python -m benchmarks.readers [DATA]

In each synthetic study the model's true lead over the average reader is exactly minus the margin,
so every pass is a false one. With DATA, Zech's CheXNet is set beside Google's radiologists.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import cxrgate
from cxrgate.report.text import markdown_table
from cxrgate.stats.readers import Reading, lead_over_readers

STUDIES, MARGIN = 2000, 0.05
DESIGNS = [(2, 50, 50), (3, 50, 450), (3, 150, 150), (5, 100, 400), (10, 100, 100)]
"""Readers, positives and negatives."""
SKILL, SKILL_SD, CUT, CUT_SD = 2.2, 0.3, 1.4, 0.25
# The share of the variance in what a reader or the model sees that comes from the film.
SHARED = 0.5


def skill_at_the_margin() -> float:
    """Find the model's separation whose mean lead over all possible readers is minus the margin."""
    skills = np.linspace(0, 4, 4001)

    def found(skill: np.ndarray | float, spread: float) -> np.ndarray:
        return special.ndtr((skill - CUT) / np.sqrt(1 + spread))

    readers = found(SKILL, CUT_SD**2 + SKILL_SD**2)
    return float(np.interp(readers - MARGIN, found(skills, CUT_SD**2), skills))


def false_passes(
    readers: int, positives: int, negatives: int, studies: int = STUDIES
) -> tuple[float, float]:
    """Give the share of studies that pass on the bound, and on the estimate alone."""
    random, skill = np.random.default_rng(0), skill_at_the_margin()
    films = np.arange(positives + negatives)
    labels, leads = films < positives, []
    for _ in range(studies):
        seen = SHARED**0.5 * random.normal(size=len(films))
        seen = seen + (1 - SHARED) ** 0.5 * random.normal(size=(readers + 1, len(films)))
        skills, cuts = random.normal([SKILL, CUT], [SKILL_SD, CUT_SD], (readers, 2)).T
        calls = seen[1:] + skills[:, None] * labels > cuts[:, None]
        readings = [Reading(films, own, labels) for own in calls]
        lead = lead_over_readers(readings, seen[0] + skill * labels, np.ones(len(films)), films)
        leads.append((lead.low, lead.value))
    on_the_bound, on_the_estimate = (np.array(leads) > -MARGIN).mean(axis=0)
    return on_the_bound, on_the_estimate


def beside_googles_radiologists(data: Path) -> pd.DataFrame:
    folder = data / "labels/nih_google"
    scores = pd.read_csv(data / "predictions/chexnet_preds.csv.gz")
    scores = scores[["Image Index", "prob_Pneumothorax", "prob_Nodule", "prob_Mass"]]
    truth = pd.concat(map(pd.read_csv, sorted(folder.glob("four_findings_*"))))
    truth = truth[truth["Image Index"].isin(scores["Image Index"])]
    reads = pd.read_csv(folder / "individual_readers_reconstructed.csv")
    reads = reads[reads["Image ID"].isin(truth["Image Index"])]
    lot = scores.assign(**dict.fromkeys(scores.columns[1:], 0.5))
    results = cxrgate.evaluate(
        truth,
        {"CheXNet": scores, "reads nothing": lot},
        findings=["pneumothorax", "nodule_or_mass"],
        readers=reads.drop_duplicates(["Image ID", "Reader ID"]),
        label_words={"HEDGE": 1},
    )
    print(*results.notes, sep="\n")
    return results.extra_tables["readers_mean"]


if __name__ == "__main__":
    rows = [
        [*map(str, design), *(f"{rate:.1%}" for rate in false_passes(*design))]
        for design in DESIGNS
    ]
    headings = ["Readers", "Positives", "Negatives", "Passes", "Would pass on its estimate"]
    print(markdown_table(headings, rows))
    for data in sys.argv[1:]:
        print(beside_googles_radiologists(Path(data)).round(3).to_string(index=False))
