"""The order in which films are shown, and how often those of a rare finding come round."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cxrgate.models.network import Target


def repeat_factors(targets: Sequence[Target], balance: float, *, boxes: bool) -> NDArray[np.float64]:
    """Say how often each film is shown in one pass (Gupta et al. 2019, LVIS).

    A class on a share f of the films, with f below `balance`, repeats them sqrt(balance / f) times.
    With `boxes`, a boxed finding is a class of its own: only such films teach where to look.
    """
    positive = np.stack([(target.labels == 1).numpy() for target in targets])
    classes = positive
    if boxes:
        unboxed = np.stack([target.unboxed_positives.numpy() for target in targets])
        classes = np.hstack([positive, positive & ~unboxed])
    factors = np.sqrt(balance * len(classes) / classes.sum(axis=0).clip(min=1))
    return (classes * factors).max(axis=1).clip(min=1)


def draw_order(repeats: NDArray[np.float64], length: int, seed: int) -> NDArray[np.intp]:
    """Shuffle pass after pass. A factor of 1.3 shows a film once, and again three times in ten."""
    shuffler, rounder = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    passes = []
    while length > 0:
        counts = (repeats + rounder.random(len(repeats))).astype(np.intp)
        passes.append(shuffler.permutation(np.repeat(np.arange(len(repeats)), counts))[:length])
        length -= len(passes[-1])
    return np.concatenate(passes)
