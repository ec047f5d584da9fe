"""The results that every statistic returns, and the intervals that several share."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

type BoolArray = NDArray[np.bool_]
type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.intp]

TAIL = 0.025
Z = float(special.ndtri(1 - TAIL))
# Below this, a standard error or a difference is rounding noise.
NEGLIGIBLE = 1e-12


class NotEstimableError(ValueError):
    """The data cannot give this figure. The message is the reason.

    Examples:
        >>> from cxrgate import stats
        >>> try:
        ...     stats.delong([1, 1], [0.4, 0.9])
        ... except stats.NotEstimableError as error:
        ...     print(error)
        no negative films
    """


@dataclass(frozen=True)
class Estimate:
    """A figure and its interval. With too few cases for a variance, all but `value` are NaN.

    Attributes:
        value: The figure.
        se: Its standard error.
        low: The lower end of its two-sided 95% interval.
        high: The upper end.

    Examples:
        >>> auc = Estimate.symmetric(0.8, se=0.05)
        >>> round(auc.low, 3), round(auc.high, 3)
        (0.702, 0.898)
    """

    value: float
    se: float
    low: float
    high: float

    @classmethod
    def symmetric(
        cls, value: float, se: float, *, df: float = math.inf, tail: float = TAIL
    ) -> Self:
        margin = float(special.stdtrit(df, 1 - tail)) * se
        return cls(value, se, value - margin, value + margin)

    def clipped(self, least: float = 0) -> Self:
        """Cut the interval to what a share can be, or from -1 a difference of two."""
        low, high = np.clip([self.low, self.high], least, 1).tolist()
        return replace(self, low=low, high=high)


@dataclass(frozen=True)
class Difference(Estimate):
    """First minus second, as an `Estimate` with a test.

    Attributes:
        p_value: Of the two-sided test of no difference.

    Examples:
        >>> round(Difference.tested(0.1, se=0.05).p_value, 3)
        0.046
    """

    p_value: float

    @classmethod
    def tested(cls, value: float, se: float, *, df: float = math.inf) -> Self:
        """Use Student's t, which is the normal distribution at the default `df`."""
        if se < NEGLIGIBLE:
            se, p_value = 0.0, float(abs(value) < NEGLIGIBLE)
        else:
            p_value = 2 * float(special.stdtr(df, -abs(value / se)))
        interval = Estimate.symmetric(value, se, df=df)
        return cls(value, se, interval.low, interval.high, p_value)


@dataclass(frozen=True)
class Linearised:
    """A figure, with each film's share of its error (the delta method)."""

    value: float
    influence: FloatArray

    @classmethod
    def mean(cls, values: FloatArray | BoolArray, weights: FloatArray) -> Self:
        """Average over the films whose weight is not 0 (Hájek 1971)."""
        value = float(np.average(values, weights=weights))
        return cls(value, weights * (values - value) / weights.sum())

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, self.influence - other.influence)


def z_of(tail: float) -> float:
    return float(special.ndtri(1 - tail))


def wilson(share: float, count: float, *, tail: float = TAIL) -> Estimate:
    """The score interval for a share of `count` independent cases (Wilson 1927)."""
    se, z = math.sqrt(share * (1 - share) / count), z_of(tail)
    pull = z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    margin = z * math.sqrt(se**2 + pull / (4 * count)) / (1 + pull)
    return Estimate(share, se, max(0.0, centre - margin), min(1.0, centre + margin))


def no_surer_than(perfect: float, share: Estimate) -> Estimate:
    """Hold a share's interval to the lower bound that a faultless result on its patients gets.

    One error gives a tiny variance, and would otherwise earn a better bound than no error.
    """
    return replace(share, low=min(share.low, perfect), high=max(share.high, 1 - perfect))


def no_surer_than_agreement(patients: float, lead: Estimate, *, tail: float = TAIL) -> Estimate:
    """Widen a difference of two shares by the disagreement that so many patients could hide.

    Where both sides hit the same lesions there is no variance, and the interval would be a point.
    """
    hidden = 1 - wilson(1, patients, tail=tail).low
    low, high = min(lead.low, lead.value - hidden), max(lead.high, lead.value + hidden)
    return replace(lead, low=low, high=high).clipped(-1)


def clustered_se(influence: FloatArray, patients: IntArray | None) -> float:
    """Sum each film's share of an estimate's error by patient, and take those sums' spread."""
    if patients is None:
        patients = np.arange(len(influence))
    count = np.count_nonzero(np.bincount(patients))
    if count < 2:
        return math.nan
    return math.sqrt(np.square(np.bincount(patients, influence)).sum() * count / (count - 1))


def weight_below(thresholds: FloatArray, scores: FloatArray, weights: FloatArray) -> FloatArray:
    """Sum the weights of the scores that are below each threshold."""
    order = np.argsort(scores)
    return np.append(0, weights[order].cumsum())[scores[order].searchsorted(thresholds)]


def wins_over(scores: FloatArray, rivals: FloatArray) -> FloatArray:
    """Count the rivals that each score beats, with a tie as half."""
    ordered, order = np.sort(rivals), np.argsort(scores)
    # Searching in order keeps the look-ups in cache, which is several times faster.
    ascending = scores[order]
    wins = np.empty(len(scores))
    wins[order] = ordered.searchsorted(ascending, "left") + ordered.searchsorted(ascending, "right")
    return wins / 2
