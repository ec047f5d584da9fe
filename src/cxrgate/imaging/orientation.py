"""Undo padding, quarter turns and inversion, so that every copy of a film looks the same way."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cxrgate.imaging.alignment import Frames, Pictures, centred_frames, resample, standardise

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


def likest_way_up(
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
        turns, signs = likest_way_up(pictures, chest)
        chest = (turn(pictures, turns) * signs[:, None, None]).mean(axis=0, keepdims=True)
        chest = (chest + chest[..., ::-1]) / 2
    return chest
