"""Find the same exposure twice, though it was resized, re-windowed, padded, turned or inverted.

All chests look alike, so a hash of a film's coarse shape cannot be both tolerant and choosy. We
stand every film upright and align it to the average chest, which undoes any crop, and take its
nearest neighbour, mirrored or not. Then we align that pair, and ask whether their fine detail
agrees. A second search takes the films as they lie.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any, Self

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from scipy import fft, ndimage
from threadpoolctl import ThreadpoolController

type Pictures = NDArray[np.float32]
"""(count, side, side)."""

type Frames = NDArray[np.float32]
"""(count, 2, 2): a window's centre and half-width, down and across. A picture spans -1 to 1."""


def centred_frames(count: int, half_width: float) -> Frames:
    return np.tile(np.array([0, half_width], np.float32), (count, 2, 1))


def resample(pictures: Pictures, frames: Frames, side: int) -> Pictures:
    """Cut a window out of each picture by linear interpolation, repeating its edge pixels."""
    source = pictures.shape[-1]
    positions = frames[..., :1] + frames[..., 1:] * _grid(side)
    pixels = np.clip((positions + 1) * source / 2 - 0.5, 0, source - 1)
    weights = np.maximum(0, 1 - np.abs(pixels[..., None] - np.arange(source, dtype=np.float32)))
    return weights[:, 0] @ pictures @ weights[:, 1].mT


def align(pictures: Pictures, targets: Pictures, frames: Frames, *, steps: int) -> Frames:
    """Move each frame towards the window that looks most like its target.

    This is inverse compositional alignment (Baker and Matthews 2004), whatever the brightness and
    contrast. One target may serve all the pictures.
    """
    side = targets.shape[-1]
    targets, grid = standardise(targets), _grid(side)
    down, across = np.gradient(targets, 2 / side, axis=(1, 2))
    slopes = np.stack([down, down * grid[:, None], across, across * grid], axis=1)
    slopes = slopes.reshape(len(targets), 4, -1)
    solver = np.linalg.inv(slopes @ slopes.mT + 1e-3 * np.eye(4, dtype=np.float32)) @ slopes
    for _ in range(steps):
        errors = targets - standardise(resample(pictures, frames, side))
        moves = (solver @ errors.reshape(len(errors), -1, 1)).reshape(-1, 2, 2)
        frames = frames + frames[..., 1:] * moves.clip(-0.1, 0.1)
    return frames


def standardise(pictures: Pictures) -> Pictures:
    """Scale each picture so that the sum of its product with another is their correlation."""
    centred = pictures - pictures.mean(axis=(1, 2), keepdims=True)
    return centred / (np.sqrt(np.einsum("nij,nij->n", centred, centred))[:, None, None] + 1e-6)


def _grid(side: int) -> NDArray[np.float32]:
    """Place the centres of a row of pixels."""
    return np.linspace(1 / side - 1, 1 - 1 / side, side, dtype=np.float32)


# Grey levels, of 255. JPEG leaves this much ripple in a plain border.
RIPPLE = 4
# What is left of a picture that is all but blank is no film.
SMALLEST_SHARE = 0.2
# A chest is looked for at each of these centres and half-widths, down and across.
SHIFTS, SCALES = (-0.2, -0.1, 0, 0.1, 0.2), (0.765, 0.9, 1.035)
SIDE = 16


@dataclass(frozen=True)
class Orientations:
    """How to show each of some pictures: the window to cut out, its turns, and 1 or -1."""

    windows: Frames
    turns: NDArray[np.intp]
    signs: NDArray[np.float32]

    def __getitem__(self, selection: slice | NDArray[np.intp]) -> Self:
        return type(self)(self.windows[selection], self.turns[selection], self.signs[selection])

    def apply(self, pictures: Pictures) -> Pictures:
        return turn(cut_out(pictures, self.windows), self.turns) * self.signs[:, None, None]


def inside_padding(pictures: Pictures) -> Frames:
    """Find the window that is left when plain borders, of any grey, are taken off."""
    side = pictures.shape[-1]
    windows = centred_frames(len(pictures), 1)
    edges = np.stack([pictures[:, 0], pictures[:, -1], pictures[..., 0], pictures[..., -1]])
    for row in np.flatnonzero((np.ptp(edges, axis=2) <= RIPPLE).any(axis=0)):
        spans = np.array([[0, side], [0, side]])
        # A film's own border may show only once padding of another grey is off.
        for axis in (0, 1, 0, 1):
            inside = pictures[row, slice(*spans[0]), slice(*spans[1])]
            varied = np.flatnonzero(np.ptp(inside, axis=1 - axis) > RIPPLE)
            if len(varied) >= SMALLEST_SHARE * side:
                first, end = varied[0], varied[-1] + 1
                # The line beside a border is a blend of it and the film.
                kept = first + (first > 0), end - (end < inside.shape[axis])
                spans[axis] = spans[axis, 0] + kept
        windows[row] = np.column_stack([spans.sum(axis=1) / side - 1, np.ptp(spans, axis=1) / side])
    return windows


def cut_out(pictures: Pictures, windows: Frames) -> Pictures:
    """Stretch each window over its whole picture."""
    padded = (windows[..., 1] < 1).any(axis=1)
    stretched = pictures.copy()
    stretched[padded] = resample(pictures[padded], windows[padded], pictures.shape[-1])
    return stretched


def turn(pictures: Pictures, turns: NDArray[np.intp]) -> Pictures:
    turned = pictures.copy()
    for count in (1, 2, 3):
        turned[turns == count] = np.rot90(pictures[turns == count], count, axes=(1, 2))
    return turned


def best_way_up(
    pictures: Pictures, chest: Pictures
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Give the quarter turns and the sign that make each picture most like one chest.

    The answer need not be right, so long as a film and its copy end up alike.
    """
    spans = list(product(SHIFTS, SCALES))
    views = standardise(resample(chest, np.array(list(product(spans, spans)), np.float32), SIDE))
    seen = resample(pictures, centred_frames(len(pictures), SCALES[1]), SIDE)
    turned = np.stack([np.rot90(seen, count, axes=(1, 2)) for count in range(4)], axis=1)
    likeness = np.tensordot(turned, views, axes=([2, 3], [1, 2]))
    best = np.hstack([likeness.max(axis=2), -likeness.min(axis=2)]).argmax(axis=1)
    return best % 4, np.where(best < 4, 1, -1).astype(np.float32)


def average_chest(pictures: Pictures) -> Pictures:
    """Average pictures that may lie any way up, with their mirror images, as (1, side, side)."""
    down, across = np.meshgrid(*[np.linspace(-1, 1, pictures.shape[-1])] * 2, indexing="ij")
    # To start from: two dark lungs above a bright abdomen.
    lungs = np.exp(-(((np.abs(across) - 0.5) / 0.3) ** 2) - ((down + 0.2) / 0.6) ** 2)
    chest = (0.3 * down - lungs)[None].astype(np.float32)
    for _ in range(3):
        turns, signs = best_way_up(pictures, chest)
        chest = (turn(pictures, turns) * signs[:, None, None]).mean(axis=0, keepdims=True)
        chest = (chest + chest[..., ::-1]) / 2
    return chest


SIGNATURE_SIZE = 128
# The window that is compared. It stays inside a film that has lost a tenth from any edge.
HALF_WIDTH = 0.68
CHEST_SIDE = 16
FREQUENCIES = 8
BLOCKS = 4
FILMS_AVERAGED = 1000
FILMS_PER_STEP = 128
# A step holds its films about this many times over, as float32.
STEP_BYTES = 12 * FILMS_PER_STEP * SIGNATURE_SIZE**2 * 4
# All threads' steps together, however many cores there are.
WORKING_BYTES = 2 * 10**9
# One block of likenesses between a step's films and others. It fits in a core's cache.
BLOCK_BYTES = 2**20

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
    """Films, each with its way up, the window that holds its chest, and a summary of that."""

    signatures: Signatures
    orientations: Orientations
    frames: Frames
    descriptors: NDArray[np.float32]
    """(count, 2, n): the cosine terms that a mirror leaves alone, then those that it negates."""

    def __len__(self) -> int:
        return len(self.signatures)

    def upright(self, rows: Rows) -> Pictures:
        return self.orientations[rows].apply(self.signatures[rows])


def find_copies(first: Signatures, second: Signatures) -> Rows:
    """Return pairs of positions, in `first` and in `second`. A film gets its closest copy."""
    if not (len(first) and len(second)):
        return np.empty((0, 2), np.intp)
    found = [_between(*_pose(first, second, as_they_lie=way)) for way in (True, False)]
    return np.unique(np.concatenate(found), axis=0)


def find_repeats(films: Signatures) -> Rows:
    """Return pairs of positions in one set, the earlier first: enough to link all its copies."""
    if len(films) < 2:
        return np.empty((0, 2), np.intp)
    found = [_within(*_pose(films, as_they_lie=way)) for way in (True, False)]
    return np.unique(np.concatenate(found), axis=0)


def _between(ours: _Posed, theirs: _Posed) -> Rows:
    forth = _nearest(ours.descriptors, theirs.descriptors)
    back = _nearest(theirs.descriptors, ours.descriptors)
    both_ways = np.concatenate(
        [np.column_stack([range(len(ours)), forth]), np.column_stack([back, range(len(theirs))])]
    )
    return _confirmed(ours, theirs, np.unique(both_ways, axis=0))


def _within(posed: _Posed) -> Rows:
    found = []
    asking = left = np.arange(len(posed))
    # Four copies may be two pairs of nearest neighbours, so the first of each pair asks again.
    while len(asking) and len(left) > 1:
        descriptors, selves = posed.descriptors, np.searchsorted(left, asking)
        nearest = left[_nearest(descriptors[asking], descriptors[left], selves)]
        pairs = np.unique(np.sort(np.column_stack([asking, nearest])), axis=0)
        found.append(pairs := _confirmed(posed, posed, pairs))
        left, asking = np.setdiff1d(left, pairs[:, 1]), np.setdiff1d(*pairs.T)
    return np.concatenate(found)


def _pose(*sets: Signatures, as_they_lie: bool) -> list[_Posed]:
    """Align each set's films to their average chest, as they lie or stood upright.

    Standing them upright takes a symmetric average, to which a crop aligns less well.
    """
    sample = np.concatenate([films[:: 1 + len(films) // FILMS_AVERAGED] for films in sets])
    if as_they_lie:
        chest = LEVELS[0].detail(sample).mean(axis=0, keepdims=True)
    else:
        chest = average_chest(LEVELS[0].detail(cut_out(sample, inside_padding(sample))))
    return [_pose_like(chest, films, as_they_lie=as_they_lie) for films in sets]


def _pose_like(chest: Pictures, signatures: Signatures, *, as_they_lie: bool) -> _Posed:
    middle = resample(chest, centred_frames(1, HALF_WIDTH), CHEST_SIDE)

    def pose(rows: slice) -> tuple[NDArray[Any], ...]:
        films = signatures[rows]
        windows = centred_frames(len(films), 1) if as_they_lie else inside_padding(films)
        coarse = LEVELS[0].detail(cut_out(films, windows))
        unchanged = np.zeros(len(films), np.intp), np.ones(len(films), np.float32)
        turns, signs = unchanged if as_they_lie else best_way_up(coarse, chest)
        coarse = turn(coarse, turns) * signs[:, None, None]
        frames = align(coarse, middle, centred_frames(len(coarse), HALF_WIDTH), steps=10)
        # Without its share of the average chest, what is left is what sets this one apart.
        own = standardise(resample(coarse, frames, CHEST_SIDE)) - 0.7 * standardise(middle)
        spectrum = standardise(fft.dctn(own, axes=(1, 2))[:, :FREQUENCIES, :FREQUENCIES])
        return windows, turns, signs, frames, spectrum

    steps = _in_steps(pose, len(signatures))
    windows, turns, signs, frames, spectra = map(np.concatenate, zip(*steps, strict=True))
    halves = [spectra[..., parity::2].reshape(len(spectra), -1) for parity in (0, 1)]
    return _Posed(signatures, Orientations(windows, turns, signs), frames, np.stack(halves, 1))


def _nearest(
    ours: NDArray[np.float32], theirs: NDArray[np.float32], selves: Rows | None = None
) -> Rows:
    """Give the position of their most similar descriptor, mirrored or not, for each of ours.

    `selves` gives each of ours a position among theirs that is passed over.
    """
    even, odd = np.ascontiguousarray(theirs.transpose(1, 2, 0))
    width = BLOCK_BYTES // (FILMS_PER_STEP * theirs.itemsize)

    def nearest(rows: slice) -> Rows:
        asking = ours[rows]
        each = np.arange(len(asking))
        best, positions = np.full(len(asking), -np.inf), np.zeros(len(asking), np.intp)
        for start in range(0, len(theirs), width):
            likeness = np.abs(asking[:, 1] @ odd[:, start : start + width])
            likeness += asking[:, 0] @ even[:, start : start + width]
            if selves is not None:
                inside = (start <= selves[rows]) & (selves[rows] < start + width)
                likeness[inside, selves[rows][inside] - start] = -np.inf
            closest = likeness.argmax(axis=1)
            # Of equals, the first stays.
            better = likeness[each, closest] > best
            best[better] = likeness[each, closest][better]
            positions[better] = start + closest[better]
        return positions

    return np.concatenate(_in_steps(nearest, len(ours)))


def _confirmed(ours: _Posed, theirs: _Posed, pairs: Rows) -> Rows:
    return np.concatenate(_in_steps(lambda rows: _confirm(ours, theirs, pairs[rows]), len(pairs)))


def _confirm(ours: _Posed, theirs: _Posed, pairs: Rows) -> Rows:
    first, second = ours.upright(pairs[:, 0]), theirs.upright(pairs[:, 1])
    frames = theirs.frames[pairs[:, 1]]
    odd = ours.descriptors[pairs[:, 0], 1] * theirs.descriptors[pairs[:, 1], 1]
    mirrored = odd.sum(axis=1) < 0
    second[mirrored] = second[mirrored, :, ::-1]
    frames[mirrored, 1, 0] *= -1
    for level in LEVELS:
        if not len(pairs):
            break
        side = int(level.side * HALF_WIDTH) // BLOCKS * BLOCKS
        fixed = resample(level.detail(first), ours.frames[pairs[:, 0]], side)
        moving = level.detail(second)
        frames = align(moving, fixed, frames, steps=4)
        agree = _agreement(fixed, resample(moving, frames, side)) >= level.min_agreement
        pairs, frames, first, second = pairs[agree], frames[agree], first[agree], second[agree]
    return pairs


def _agreement(first: Pictures, second: Pictures) -> NDArray[np.float32]:
    """Give the median correlation over blocks, so no shared edge or clipped corner can decide."""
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


@cache
def _thread_pools() -> ThreadpoolController:
    """Find the loaded BLAS libraries once, which takes longer than searching a small set."""
    return ThreadpoolController()


def _in_steps[T](work: Callable[[slice], T], count: int) -> list[T]:
    """Run `work` on each slice of `FILMS_PER_STEP` rows, on several threads."""
    steps = [slice(start, start + FILMS_PER_STEP) for start in range(0, count, FILMS_PER_STEP)]
    # BLAS's own threads would fight these for the cores. OpenBLAS has one limit, MKL one a thread.
    one_thread = partial(_thread_pools().limit, limits=1)
    threads = min(cpu_count(), WORKING_BYTES // STEP_BYTES)
    with one_thread(), ThreadPoolExecutor(threads, initializer=one_thread) as pool:
        return list(pool.map(work, steps))
