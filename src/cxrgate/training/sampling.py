"""The order of films or reports in a run, and how often those of a rare finding come round."""

import numpy as np
from numpy.typing import NDArray

from cxrgate.stats.estimates import BoolArray, FloatArray


def repeat_factors(classes: BoolArray, balance: float) -> FloatArray:
    """Say how often each film, a row of `classes`, is shown in one pass (Gupta et al. 2019).

    A class on a share f of the films, with f below `balance`, repeats them sqrt(balance / f) times.

    >>> repeat_factors(np.array([[True], [False], [False], [False]]), balance=1)
    array([2., 1., 1., 1.])
    """
    factors = np.sqrt(balance * len(classes) / classes.sum(axis=0).clip(min=1))
    return (classes * factors).max(axis=1).clip(min=1)


def draw_order(repeats: FloatArray, length: int, seed: int) -> NDArray[np.int32]:
    """Shuffle pass after pass. A factor of 1.3 shows a film once, and again three times in ten."""
    random, films = np.random.default_rng(seed), np.arange(len(repeats), dtype=np.int32)
    passes = []
    while length > 0:
        counts = (repeats + random.random(len(repeats))).astype(np.intp)
        passes.append(random.permutation(films.repeat(counts))[:length])
        length -= len(passes[-1])
    return np.concatenate(passes)
