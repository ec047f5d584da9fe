"""Find the same exposure in two sets of films, though resized, re-encoded, cropped or re-windowed.

All chests look alike, so a hash of a film's coarse shape cannot be both tolerant and choosy. We
align every film to the average chest, which undoes any crop, and take its nearest neighbour in the
other set. Then we align that pair, and ask whether their fine detail agrees.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from scipy import fft, ndimage
from threadpoolctl import threadpool_limits

from cxrgate.imaging.alignment import Frames, Pictures, align, centred_frames, resample, standardise

SIGNATURE_SIZE = 128
# The window that is compared. It stays inside a film that has lost a tenth from any edge.
HALF_WIDTH = 0.68
FREQUENCIES = 8
BLOCKS = 4
FILMS_AVERAGED = 1000
FILMS_PER_STEP = 128

type Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Signatures:
    """Some rows of a stack of films shrunk to `SIGNATURE_SIZE`. The stack may stay on disk."""

    stack: NDArray[np.uint8]
    rows: Rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: slice | Rows) -> Pictures:
        return self.stack[self.rows[selection]].astype(np.float32)


@dataclass(frozen=True)
class _Level:
    """A resolution at which two films are compared, and the correlation that copies reach."""

    side: int
    radius: float
    flat_variance: float
    min_agreement: float

    def detail(self, films: Pictures) -> Pictures:
        """Keep what is finer than `radius`, at one strength whatever the local contrast."""
        shrinking, blurring = _shrinking(self.side), _blurring(self.side, self.radius)
        small = shrinking @ films @ shrinking.T
        detail = small - blurring @ small @ blurring.T
        return detail / np.sqrt(blurring @ detail**2 @ blurring.T + self.flat_variance)


# The last level decides. Those before it only save time.
LEVELS = (_Level(32, 3, 4, 0.95), _Level(64, 1, 0.02, 0.9), _Level(128, 1, 0.02, 0.88))


@dataclass(frozen=True)
class _Posed:
    signatures: Signatures
    frames: Frames
    descriptors: NDArray[np.float32]


def find_copies(first: Signatures, second: Signatures) -> Rows:
    """Return pairs of positions, in `first` and in `second`. A film gets its closest copy."""
    if not (len(first) and len(second)):
        return np.empty((0, 2), np.intp)
    sample = [films[:: 1 + len(films) // FILMS_AVERAGED] for films in (first, second)]
    average = LEVELS[0].detail(np.concatenate(sample)).mean(axis=0, keepdims=True)
    template = resample(average, centred_frames(1, HALF_WIDTH), 16)
    ours, theirs = _pose(first, template), _pose(second, template)
    both_ways = np.concatenate([_nearest(ours, theirs), _nearest(theirs, ours)[:, ::-1]])
    pairs = np.unique(both_ways, axis=0)
    return np.concatenate(_in_steps(lambda rows: _confirm(ours, theirs, pairs[rows]), len(pairs)))


def _pose(signatures: Signatures, template: Pictures) -> _Posed:
    def pose(rows: slice) -> tuple[Frames, NDArray[np.float32]]:
        coarse = LEVELS[0].detail(signatures[rows])
        frames = align(coarse, template, centred_frames(len(coarse), HALF_WIDTH), steps=10)
        # Without its share of the average chest, what is left is what sets this one apart.
        own = standardise(resample(coarse, frames, 16)) - 0.7 * standardise(template)
        spectrum = standardise(fft.dctn(own, axes=(1, 2))[:, :FREQUENCIES, :FREQUENCIES])
        return frames, spectrum.reshape(len(coarse), -1)

    frames, descriptors = zip(*_in_steps(pose, len(signatures)), strict=True)
    return _Posed(signatures, np.concatenate(frames), np.concatenate(descriptors))


def _nearest(ours: _Posed, theirs: _Posed) -> Rows:
    def nearest(rows: slice) -> Rows:
        return (ours.descriptors[rows] @ theirs.descriptors.T).argmax(axis=1)

    count = len(ours.descriptors)
    return np.column_stack([np.arange(count), np.concatenate(_in_steps(nearest, count))])


def _confirm(ours: _Posed, theirs: _Posed, pairs: Rows) -> Rows:
    frames = theirs.frames[pairs[:, 1]]
    for level in LEVELS:
        if not len(pairs):
            break
        side = int(level.side * HALF_WIDTH) // BLOCKS * BLOCKS
        fixed = resample(level.detail(ours.signatures[pairs[:, 0]]), ours.frames[pairs[:, 0]], side)
        moving = level.detail(theirs.signatures[pairs[:, 1]])
        frames = align(moving, fixed, frames, steps=4)
        agree = _agreement(fixed, resample(moving, frames, side)) >= level.min_agreement
        pairs, frames = pairs[agree], frames[agree]
    return pairs


def _agreement(first: Pictures, second: Pictures) -> NDArray[np.float32]:
    """Take the median correlation over blocks, so no shared edge or clipped corner can decide."""
    side = first.shape[-1] // BLOCKS

    def blocks(pictures: Pictures) -> Pictures:
        tiled = pictures.reshape(-1, BLOCKS, side, BLOCKS, side).swapaxes(2, 3)
        return standardise(tiled.reshape(-1, side, side))

    correlations = (blocks(first) * blocks(second)).sum(axis=(1, 2))
    return np.median(correlations.reshape(len(first), -1), axis=1)


@cache
def _blurring(side: int, radius: float) -> NDArray[np.float32]:
    """Give a Gaussian blur as a matrix, which at these sizes is much quicker than a filter."""
    return ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), radius, axis=0, mode="nearest")


@cache
def _shrinking(side: int) -> NDArray[np.float32]:
    factor = SIGNATURE_SIZE // side
    # Smooth enough that the result survives interpolation.
    blurring = _blurring(SIGNATURE_SIZE, max(0.7, 0.45 * factor))
    return blurring.reshape(side, factor, SIGNATURE_SIZE).mean(axis=1)


def _in_steps[T](work: Callable[[slice], T], count: int) -> list[T]:
    steps = [slice(start, start + FILMS_PER_STEP) for start in range(0, count, FILMS_PER_STEP)]
    # BLAS's own threads would fight these for the cores. OpenBLAS has one limit, MKL one a thread.
    one_thread = partial(threadpool_limits, 1)
    with one_thread(), ThreadPoolExecutor(cpu_count(), initializer=one_thread) as pool:
        return list(pool.map(work, steps))
