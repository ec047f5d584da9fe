"""Sensitivity, specificity and predictive values: shares of films, and tests between them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from cxrgate.stats.estimates import (
    TAIL,
    BoolArray,
    Difference,
    Estimate,
    IntArray,
    NotEstimableError,
    clustered_se,
    wilson,
)


@dataclass(frozen=True)
class McNemar:
    only_first: int
    only_second: int
    p_value: float


def proportion(outcomes: BoolArray, *, patients: IntArray | None = None) -> Estimate:
    """Estimate the share of true outcomes, with Wilson's interval.

    With `patients`, the count is cut by the design effect (Kish 1965), and is never raised.
    """
    if not len(outcomes):
        raise NotEstimableError("no films to count")
    share, count = float(outcomes.mean()), float(len(outcomes))
    if patients is not None and share in (0, 1):
        count = len(np.unique(patients))
    elif patients is not None:
        spread = np.square(np.bincount(patients, outcomes - share)).sum()
        count /= max(1, spread / (count * share * (1 - share)))
    return wilson(share, count)


def clopper_pearson(successes: int, count: int) -> Estimate:
    """Give the exact binomial interval (Clopper and Pearson 1934)."""
    failures = count - successes
    return replace(
        wilson(successes / count, count),
        low=float(special.betaincinv(successes, failures + 1, TAIL)) if successes else 0,
        high=float(special.betaincinv(successes + 1, failures, 1 - TAIL)) if failures else 1,
    )


def paired_proportions(
    first: BoolArray, second: BoolArray, *, patients: IntArray | None = None
) -> Difference:
    """Compare two shares of the same films, with a normal test."""
    if not len(first):
        raise NotEstimableError("no films to count")
    gains = first.astype(np.float64) - second
    influence = (gains - gains.mean()) / len(gains)
    return Difference.tested(float(gains.mean()), clustered_se(influence, patients))


def mcnemar(first_right: BoolArray, second_right: BoolArray) -> McNemar:
    """Test exactly whether two readers of the same films are right as often (McNemar 1947)."""
    only_first = int((first_right & ~second_right).sum())
    only_second = int((second_right & ~first_right).sum())
    tail = special.bdtr(min(only_first, only_second), only_first + only_second, 0.5)
    return McNemar(only_first, only_second, min(1.0, 2 * float(tail)))
