"""Analysis of variance of jackknife pseudovalues (Dorfman, Berbaum and Metz 1992).

Denominators and degrees of freedom are Hillis's (2007). A modality is a model or a way of
reading, and a model on its own counts as one reader.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, get_args

from numpy.typing import ArrayLike
from scipy import special

from cxrgate.stats.arguments import (
    InvalidArgumentError,
    as_jackknifed,
    require_choice,
    require_instances,
    require_same_length,
)
from cxrgate.stats.estimates import NEGLIGIBLE, Difference, Estimate, FloatArray, NotEstimableError
from cxrgate.stats.jafroc import Jackknife

type Design = Literal["FRRC", "RRFC", "RRRC"]
"""Readers (R) and then cases (C), each fixed (F) or random (R)."""

AXES = "TRC"


@dataclass(frozen=True)
class Anova:
    """The test that all modalities are alike, each one's figure, and each pair's difference.

    Attributes:
        f: The F statistic.
        df: Its numerator's and its denominator's degrees of freedom.
        p_value: Of the test that all modalities are alike.
        each: Each modality's figure, averaged over readers.
        pairs: Modality a minus modality b, under (a, b) for every a below b.

    Examples:
        >>> anova = dbm([[[1.0, 0.5, 0.75]], [[0.5, 0.5, 0.5]]])
        >>> [figure.value for figure in anova.each], anova.pairs[0, 1].value
        ([0.75, 0.5], 0.25)
    """

    f: float
    df: tuple[int, float]
    p_value: float
    each: list[Estimate]
    pairs: dict[tuple[int, int], Difference]


def dbm(pseudovalues: ArrayLike, design: Design = "FRRC") -> Anova:
    """Compare modalities (Dorfman, Berbaum and Metz 1992; Hillis 2007).

    Args:
        pseudovalues: Each reading's `Jackknife.pseudovalues`, as (modalities, readers, cases).
            A NaN carries through to the results.
        design: "FRRC" for fixed readers and random cases, "RRFC" for the reverse, or "RRRC" for
            both random.

    Returns:
        The analysis. Pairs use the error pooled over all modalities. Identical modalities make the
        test 0/0, so its F and p are NaN.

    Raises:
        InvalidArgumentError: `pseudovalues` is malformed, or `design` is unknown.
        NotEstimableError: There are under two modalities, or under two of a random factor.

    Examples:
        >>> anova = dbm([[[1.0, 0.5, 0.75]], [[0.5, 0.5, 0.5]]], "FRRC")
        >>> round(anova.f, 3), anova.df, round(anova.p_value, 3)
        (3.0, (1, 2), 0.225)
    """
    pseudovalues = as_jackknifed("pseudovalues", pseudovalues, "(modalities, readers, cases)", 3)
    require_choice("design", design, get_args(Design.__value__))
    modalities, readers, cases = pseudovalues.shape
    if modalities < 2:
        raise NotEstimableError("a comparison needs two modalities")
    error, df = _error_term(pseudovalues, "T", design)
    f = mean_square(pseudovalues, "T") / error if error > NEGLIGIBLE**2 else math.nan
    means = pseudovalues.mean(axis=(1, 2))
    se = math.sqrt(2 * error / (readers * cases))
    return Anova(
        f,
        (modalities - 1, df),
        float(special.fdtrc(modalities - 1, df, f)),
        [_mean_of(modality, design) for modality in pseudovalues],
        {
            (a, b): _tested(float(means[a] - means[b]), se, df)
            for a, b in combinations(range(modalities), 2)
        },
    )


def paired_jackknife(first: Jackknife, second: Jackknife) -> Difference:
    """Compare two models on the same films, as `dbm` does with readers fixed and cases random.

    Args:
        first: One model's figure, from `afroc`.
        second: The other model's, on the same films and patients.

    Returns:
        The first figure minus the second, with a t test. Its p is NaN if the gap has no variance.

    Raises:
        InvalidArgumentError: Either is not a `Jackknife`, or they leave out unequal numbers.

    Examples:
        >>> gap = paired_jackknife(Jackknife(0.75, [0.5, 1.0]), Jackknife(0.5, [0.5, 0.5]))
        >>> gap.value, gap.se
        (0.25, 0.25)
    """
    require_instances(Jackknife, "afroc", first=first, second=second)
    require_same_length("film or patient", first=first.left_out, second=second.left_out)
    gap = Jackknife(first.value - second.value, first.left_out - second.left_out)
    return _tested(gap.value, gap.se, len(gap.left_out) - 1)


def readers_minus_standalone(readers: ArrayLike, standalone: ArrayLike) -> Difference:
    """Compare readers with one fixed system, with readers and cases random (Hillis 2007).

    Args:
        readers: Each reader's `Jackknife.pseudovalues`, as (readers, cases).
        standalone: The system's pseudovalues on the same cases.

    Returns:
        The readers' mean figure minus the system's, with a t test.

    Raises:
        InvalidArgumentError: The pseudovalues are malformed, or their numbers of cases differ.
        NotEstimableError: There are under two readers, or under two cases.

    Examples:
        >>> readers = [[1.0, 0.5, 0.75], [1.0, 1.0, 1.0]]
        >>> readers_minus_standalone(readers, [0.5, 0.5, 0.5]).value
        0.375
    """
    readers = as_jackknifed("readers", readers, "(readers, cases)", 2)
    standalone = as_jackknifed("standalone", standalone, "one row", 1, 2)
    cases = readers.shape[1]
    if standalone.shape not in ((cases,), (1, cases)):
        raise InvalidArgumentError(
            f"standalone has shape {standalone.shape}, against {cases:,} cases for readers.\n"
            "Give one pseudovalue for each case, in the same order."
        )
    gaps = (readers - standalone)[None]
    error, df = _error_term(gaps, "", "RRRC")
    return _tested(float(gaps.mean()), math.sqrt(error / gaps.size), df)


def mean_square(pseudovalues: FloatArray, effect: str) -> float:
    """Give a main effect's or an interaction's mean square. `effect` is letters from "TRC"."""
    contrast = pseudovalues.mean(
        axis=tuple(axis for axis, letter in enumerate(AXES) if letter not in effect), keepdims=True
    )
    for letter in effect:
        contrast = contrast - contrast.mean(axis=AXES.index(letter), keepdims=True)
    squares = float((contrast**2).mean()) * pseudovalues.size
    return squares / _degrees_of_freedom(pseudovalues, effect)


def _mean_of(modality: FloatArray, design: Design) -> Estimate:
    error, df = _error_term(modality[None], "", design)
    return Estimate.symmetric(float(modality.mean()), math.sqrt(error / modality.size), df=df)


def _error_term(pseudovalues: FloatArray, tested: str, design: Design) -> tuple[float, float]:
    """Return the mean square against which an effect is tested, and its degrees of freedom."""
    if not pseudovalues.size:
        raise NotEstimableError("no readers or no cases")
    effect = tested + ("C" if design == "FRRC" else "R")
    error, df = mean_square(pseudovalues, effect), _degrees_of_freedom(pseudovalues, effect)
    if design != "RRRC":
        return error, df
    from_cases = mean_square(pseudovalues, tested + "C") - mean_square(pseudovalues, tested + "RC")
    total = error + max(from_cases, 0)
    return total, df * (total / error) ** 2 if error > NEGLIGIBLE**2 else math.inf


def _degrees_of_freedom(pseudovalues: FloatArray, effect: str) -> int:
    df = math.prod(pseudovalues.shape[AXES.index(letter)] - 1 for letter in effect)
    if not df:
        raise NotEstimableError("a random factor needs at least two readers or cases")
    return df


def _tested(value: float, se: float, df: float) -> Difference:
    difference = Difference.tested(value, se, df=df)
    return replace(difference, p_value=math.nan) if difference.se == 0 else difference
