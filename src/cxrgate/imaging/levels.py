"""Scale a film's values to [0, 1], and judge whether enough grey levels are left to read it by."""

import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.float32]

# Of the 256 that a model sees.
FEWEST_LEVELS = 32
# A window that misses the anatomy still finds many levels in the background, on few pixels.
COMMONEST_LEVELS, THEIR_LARGEST_SHARE = 16, 0.85
SIDE_SAMPLED = 512


def stretch(values: NDArray[np.floating]) -> Pixels:
    if not np.isfinite(values).all():
        raise ValueError("some pixels are not finite numbers")
    low, high = values.min(), values.max()
    return ((values - low) / ((high - low) or 1)).astype(np.float32)


def lack_of_levels(film: Pixels) -> str:
    """Say how a film falls short of a readable grey scale, or nothing if it doesn't.

    >>> ramp = np.linspace(0, 1, 4096, dtype=np.float32).reshape(64, 64)
    >>> lack_of_levels(ramp), lack_of_levels(ramp / 16)
    ('', '17 of 256 are used')
    """
    step = max(1, min(film.shape) // SIDE_SAMPLED)
    counts = np.bincount(np.rint(film[::step, ::step] * 255).astype(np.uint8).ravel())
    if (used := np.count_nonzero(counts)) < FEWEST_LEVELS:
        return f"{used} of 256 are used"
    if (share := np.sort(counts)[-COMMONEST_LEVELS:].sum() / counts.sum()) > THEIR_LARGEST_SHARE:
        return f"{COMMONEST_LEVELS} of 256 hold {share:.0%} of the pixels"
    return ""
