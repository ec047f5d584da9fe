"""Shift and stretch small pictures onto each other, thousands at a time."""

import numpy as np
from numpy.typing import NDArray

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
