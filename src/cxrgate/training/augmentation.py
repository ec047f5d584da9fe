"""Random changes to a batch of films, which move their boxes with them.

The loader draws the changes and moves the boxes, so the host knows which boxes are left without
asking the device. The device changes the pixels, in a few calls whatever the size of the batch.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cxrgate.config.recipe import Augmentation
from cxrgate.stats.estimates import FloatArray
from cxrgate.training.targets import StackedTargets

DRAWS_PER_FILM = 7
SMALLEST_SIDE_PIXELS = 1


class Changes(NamedTuple):
    """What befalls each film of a batch."""

    warps: Tensor  # (films, 2, 3): from a new pixel's place to its old, on a film of side 2
    brightness: Tensor  # (films,)
    contrast: Tensor  # (films,)


class Augmenter:
    def __init__(self, config: Augmentation, size: int) -> None:
        self._config, self._size = config, size

    def plan(self, draws: FloatArray, targets: StackedTargets) -> tuple[Changes, StackedTargets]:
        """Turn `DRAWS_PER_FILM` uniform draws from [0, 1) into each film's changes."""
        config = self._config
        flip, turn, zoom, across, down, brightness, contrast = (2 * draws - 1).T
        angle, scale = np.radians(config.rotation_degrees * turn), 1 + config.zoom * zoom
        cosine, sine = scale * np.cos(angle), scale * np.sin(angle)
        mirror = np.where(config.flip & (flip < 0), -1, 1)
        # By whole pixels, so that a shift alone blurs nothing.
        shifts = np.rint(config.shift * self._size * np.array([across, down]))
        right, lower = shifts / (self._size / 2)
        moves = np.tile(np.eye(3), (len(draws), 1, 1))
        moves[:, 0] = np.column_stack([mirror * cosine, -sine, right])
        moves[:, 1] = np.column_stack([mirror * sine, cosine, lower])
        factors = 1 + config.intensity * np.array([brightness, contrast])
        parts = np.linalg.inv(moves)[:, :2], *factors
        changes = Changes(*(torch.from_numpy(part.astype(np.float32)) for part in parts))
        return changes, self._moved(targets, moves)

    def apply(self, films: Tensor, changes: Changes) -> Tensor:
        """Work on whichever device the batch is on. No film's result depends on the others."""
        config, changed = self._config, films
        if config.rotation_degrees or config.shift or config.zoom:
            changed = _warped(films, changes.warps)
        elif config.flip:
            changed = torch.where(changes.warps[:, None, :1, :1] < 0, films.flip(-1), films)
        if config.intensity:
            brightness, contrast = (factor.view(-1, 1, 1, 1) for factor in changes[1:])
            # In float64 the sum is exact, in whichever order a device adds it up.
            mean = films.mean(dim=(1, 2, 3), keepdim=True, dtype=torch.float64).float()
            changed = (changed * (brightness * contrast)).add_(brightness * (1 - contrast) * mean)
        return changed.round_().clamp_(0, 255).byte() if changed.is_floating_point() else changed

    def _moved(self, targets: StackedTargets, moves: FloatArray) -> StackedTargets:
        film = np.repeat(np.arange(len(moves)), targets.box_counts)
        corners = targets.boxes.numpy()[:, [[0, 2, 0, 2], [1, 1, 3, 3]]].astype(np.float64)
        half = self._size / 2
        corners = moves[film, :2, :2] @ (corners - half) + half * (moves[film, :2, 2:] + 1)
        boxes = np.hstack([corners.min(axis=2), corners.max(axis=2)]).clip(0, self._size)
        # A box pushed off the film leaves an unboxed positive, which the losses mask.
        visible = (boxes[:, 2:] - boxes[:, :2] >= SMALLEST_SIDE_PIXELS).all(axis=1)
        return targets._replace(
            boxes=torch.from_numpy(boxes[visible].astype(np.float32)),
            box_findings=torch.from_numpy(targets.box_findings.numpy()[visible]),
            box_counts=np.bincount(film[visible], minlength=len(moves)).tolist(),
        )


def _warped(films: Tensor, warps: Tensor) -> Tensor:
    # Not `affine_grid`, whose product of matrices rounds differently in batches of other sizes.
    size = films.shape[-1]
    centres = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=films.device)
    across, down, offset = warps[:, None, None].unbind(dim=-1)
    grid = across * centres[:, None] + (down * centres[:, None, None] + offset)
    return functional.grid_sample(films.float(), grid, align_corners=False)
