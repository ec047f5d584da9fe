"""Sensitivity, specificity and predictive values: shares of films, and tests between them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cxrgate.stats.arguments import (
    InvalidArgumentError,
    as_count,
    as_labels,
    as_patients,
    require_same_length,
    require_tail,
)
from cxrgate.stats.estimates import (
    TAIL,
    BoolArray,
    Difference,
    Estimate,
    IntArray,
    NotEstimableError,
    clustered_se,
    no_surer_than,
    wilson,
)


@dataclass(frozen=True)
class McNemar:
    only_first: int
    only_second: int
    p_value: float


def proportion(
    outcomes: ArrayLike, *, patients: ArrayLike | None = None, tail: float = TAIL
) -> Estimate:
    """Estimate a share of films, such as a sensitivity.

    Args:
        outcomes: 1 for each film that counts towards the share, and 0 for each other.
        patients: Each film's patient id. The count of films is then cut by the design effect
            (Kish 1965), and is never raised.
        tail: The chance that each end of the interval errs.

    Returns:
        The share, with Wilson's (1927) interval.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: There are no films.

    Examples:
        >>> share = proportion([1, 1, 1, 0])
        >>> share.value, round(share.low, 3), round(share.high, 3)
        (0.75, 0.301, 0.954)
    """
    require_tail(tail)
    outcomes = as_labels("outcomes", outcomes)
    patients = as_patients(patients, len(outcomes), "outcomes")
    if not len(outcomes):
        raise NotEstimableError("no films to count")
    share, count = float(outcomes.mean()), float(len(outcomes))
    if patients is None:
        return wilson(share, count, tail=tail)
    people = len(np.unique(patients))
    if share in (0, 1):
        count = people
    else:
        spread = np.square(np.bincount(patients, outcomes - share)).sum()
        count /= max(1, spread / (count * share * (1 - share)))
    return no_surer_than(wilson(1, people, tail=tail).low, wilson(share, count, tail=tail))


def clopper_pearson(successes: int, count: int) -> Estimate:
    """Give the exact binomial interval (Clopper and Pearson 1934).

    Args:
        successes: How many trials succeeded.
        count: How many independent trials there were.

    Returns:
        The share of successes, with its exact interval.

    Raises:
        InvalidArgumentError: A count is negative or not whole, or `successes` exceeds `count`.
        NotEstimableError: `count` is 0.

    Examples:
        >>> round(clopper_pearson(10, 10).low, 3)
        0.692
    """
    successes, count = as_count("successes", successes), as_count("count", count)
    if successes > count:
        raise InvalidArgumentError(
            f"successes is {successes:,}, above a count of {count:,}.\n"
            "Give the successes first, and then the count of all trials."
        )
    if not count:
        raise NotEstimableError("no films to count")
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


def mcnemar(first_right: ArrayLike, second_right: ArrayLike) -> McNemar:
    """Test exactly whether two readers of the same films are right as often (McNemar 1947).

    Args:
        first_right: 1 for each film that one reader or model got right, and 0 for each other.
        second_right: The same for the other reader.

    Returns:
        `only_first` and `only_second`, which count the films that only that reader got right, and
        the two-sided `p_value`, which treats films as independent.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.

    Examples:
        >>> mcnemar([1, 1, 1, 1], [1, 0, 0, 0])
        McNemar(only_first=3, only_second=0, p_value=0.25)
    """
    first_right = as_labels("first_right", first_right)
    second_right = as_labels("second_right", second_right)
    require_same_length("film", first_right=first_right, second_right=second_right)
    only_first = int((first_right & ~second_right).sum())
    only_second = int((second_right & ~first_right).sum())
    tail = special.bdtr(min(only_first, only_second), only_first + only_second, 0.5)
    return McNemar(only_first, only_second, min(1.0, 2 * float(tail)))
