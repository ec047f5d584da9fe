"""How often the AUC's bound errs on rare findings: `python -m benchmarks.rare_findings DATA`.

A model whose true AUC is the floor passes whenever its lower bound exceeds that AUC. Each study
draws 50 positive and 950 negative patients: from synthetic scores, and with replacement from the
real ones in DATA/predictions, whose AUC on all their films is then the truth.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from cxrgate import stats
from cxrgate.report.text import markdown_table
from cxrgate.stats.roc import bounded_auc, logit_interval

STUDIES, POSITIVES, NEGATIVES = 4000, 50, 950
LABELS = np.arange(POSITIVES + NEGATIVES) < POSITIVES

type Draw = Callable[[np.random.Generator], np.ndarray]


def binormal(auc: float) -> Draw:
    return lambda random: random.normal(size=len(LABELS)) + 2**0.5 * special.ndtri(auc) * LABELS


def resampled(positives: np.ndarray, negatives: np.ndarray) -> Draw:
    return lambda random: np.append(
        random.choice(positives, POSITIVES), random.choice(negatives, NEGATIVES)
    )


def error_rates(draw: Draw, auc: float, studies: int = STUDIES) -> tuple[float, float]:
    """Give the share of bounds above the truth, for the gates' and for a plain logit interval."""
    random, patients, lows = np.random.default_rng(0), np.arange(len(LABELS)), []
    for _ in range(studies):
        gated = bounded_auc(LABELS, draw(random), patients)
        lows.append((gated.low, logit_interval(gated.value, gated.se, pairs=POSITIVES).low))
    ours, plain = (np.array(lows) > auc).mean(axis=0)
    return ours, plain


def real_scores(data: Path) -> Iterator[tuple[float, Draw]]:
    truth, scores = (
        pd.read_csv(data / f"predictions/chexnet_{name}.csv.gz", index_col="Image Index")
        for name in ("truth", "preds")
    )
    for finding in truth:
        labels, own = truth[finding] == 1, scores.loc[truth.index, f"prob_{finding}"].to_numpy()
        yield stats.delong(labels, own).value, resampled(own[labels], own[~labels])


if __name__ == "__main__":
    rows = [
        [f"Synthetic, AUC {auc}", *(f"{rate:.1%}" for rate in error_rates(binormal(auc), auc))]
        for auc in (0.65, 0.75, 0.85, 0.9)
    ]
    real = np.array([error_rates(draw, auc) for auc, draw in real_scores(Path(sys.argv[1]))])
    spans = [f"{rates.min():.1%} to {rates.max():.1%}, mean {rates.mean():.1%}" for rates in real.T]
    rows.append([f"Real, {len(real)} findings", *spans])
    print(markdown_table(["Scores", "The gates' bound", "A plain logit bound"], rows))
