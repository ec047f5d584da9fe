"""Analysis of variance of jackknife pseudovalues (Dorfman, Berbaum and Metz 1992).

Denominators and degrees of freedom are Hillis's (2007). A modality is a model or a way of
reading, and a model on its own counts as one reader.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

from scipy import special

from cxrgate.stats.estimates import NEGLIGIBLE, Difference, Estimate, FloatArray, NotEstimableError
from cxrgate.stats.jafroc import Jackknife

type Design = Literal["FRRC", "RRFC", "RRRC"]
"""Readers (R) and then cases (C), each fixed (F) or random (R)."""

AXES = "TRC"


@dataclass(frozen=True)
class Anova:
    """The test that all modalities are alike, each one's figure, and each pair's difference."""

    f: float
    df: tuple[int, float]
    p_value: float
    each: list[Estimate]
    pairs: dict[tuple[int, int], Difference]


def dbm(pseudovalues: FloatArray, design: Design = "FRRC") -> Anova:
    """Analyse (modalities, readers, cases). Pairs use the error pooled over all modalities.

    Identical modalities make the test 0/0, so its F and p are NaN.
    """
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
    """Compare two models on the same films: readers fixed, cases random."""
    gap = Jackknife(first.value - second.value, first.left_out - second.left_out)
    return _tested(gap.value, gap.se, len(gap.left_out) - 1)


def readers_minus_standalone(readers: FloatArray, standalone: FloatArray) -> Difference:
    """Compare (readers, cases) pseudovalues with one fixed system's, readers and cases random."""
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
