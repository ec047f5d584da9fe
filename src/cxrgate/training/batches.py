"""Training batches: their order, their targets and their augmentation.

A film's augmentation depends only on the seed and its place in the run. So a run is the same
whether it is resumed, loaded by several processes or shared among ranks.

The loader draws the changes and moves the boxes, so the host knows which boxes are left without
asking the device. The device changes the pixels, in a few calls whatever the size of the batch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from cxrgate.data.tables import CORNERS
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.models.network import Target
from cxrgate.models.recipe import Augmentation, Recipe
from cxrgate.runtime import ranks
from cxrgate.stats.estimates import FloatArray
from cxrgate.training.sampling import balanced, draw_order, repeat_factors


class StackedTargets(NamedTuple):
    """A batch's truth in three tensors, since each costs a loader a file and a GPU a transfer."""

    labels: Tensor  # (films, findings)
    boxes: Tensor  # (all boxes, 4), in order of film
    box_findings: Tensor
    box_counts: list[int]
    seeds: list[int]

    def by_film(self) -> list[Target]:
        """Split it into a target for each film. These are views, which cost the device nothing."""
        boxes, findings = (part.split(self.box_counts) for part in (self.boxes, self.box_findings))
        return list(map(Target, self.labels, boxes, findings, self.seeds))


class Targets:
    """Every film's labels and boxes, as arrays from which a batch is cut."""

    def __init__(self, films: ImageDataset, findings: Sequence[str]) -> None:
        images, truth, boxes = films.cohort.tables

        def cells_of(table: pd.DataFrame) -> pd.DataFrame:
            """Give each row its film's and its finding's number, in order of film."""
            table = table.assign(
                film=pd.Index(images["image_id"]).get_indexer(pd.Index(table["image_id"])),
                column=pd.Index(findings).get_indexer(pd.Index(table["finding"])),
            )
            return table[table["column"] >= 0].sort_values("film", kind="stable")

        truth, boxes = cells_of(truth), cells_of(boxes)
        self.labels = np.full((len(images), len(findings)), np.nan, dtype=np.float32)
        self.labels[truth["film"], truth["column"]] = truth["label"].to_numpy(na_value=np.nan)
        self.boxed = np.zeros(self.labels.shape, dtype=bool)
        self.boxed[boxes["film"], boxes["column"]] = True

        extents = images[["width", "height"] * 2].to_numpy(np.float64)[boxes["film"]]
        self._corners = (boxes[CORNERS].to_numpy() / extents * films.size).astype(np.float32)
        self._box_findings = boxes["column"].to_numpy(np.int64)
        self._first_box = boxes["film"].to_numpy().searchsorted(np.arange(len(images) + 1))

    def of(self, rows: NDArray[np.integer], seeds: list[int]) -> StackedTargets:
        starts, ends = self._first_box[rows], self._first_box[rows + 1]
        own = np.concatenate(list(map(np.arange, starts, ends)))
        parts = self.labels[rows], self._corners[own], self._box_findings[own]
        labels, boxes, box_findings = map(torch.from_numpy, parts)
        return StackedTargets(labels, boxes, box_findings, (ends - starts).tolist(), seeds)


DRAWS_PER_FILM = 7
SMALLEST_SIDE_PIXELS = 1


class Changes(NamedTuple):
    """The augmentation that was drawn for each film of a batch."""

    warps: Tensor  # (films, 2, 3): from a new pixel's place to its old, on a film of side 2
    brightness: Tensor  # (films,)
    contrast: Tensor  # (films,)


class Augmenter:
    """Draws each film's changes on the host, and applies them on the device."""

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
        """Change the films, on whichever device they are. No film's result depends on another."""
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


type Batch = tuple[Tensor, Changes, StackedTargets]
"""The stored films, the changes to make to them, and their targets after those changes."""


class TrainingBatches(Dataset[Batch]):
    """This rank's share of a whole run's batches. Every film takes part, with boxes or without."""

    def __init__(
        self,
        films: ImageDataset,
        findings: Sequence[str],
        recipe: Recipe,
        seed: int,
        *,
        boxes: bool,
    ) -> None:
        """With `boxes`, class balance counts a finding's boxed films as a class."""
        self.targets = Targets(films, findings)
        self.augmenter = Augmenter(recipe.augmentation, films.size)
        self._films, self._seed, self._batch_size = films, seed, recipe.batch_size
        self._own_places = np.arange(ranks.rank(), recipe.batch_size, ranks.count())
        classes = [self.targets.labels == 1, *([self.targets.boxed] if boxes else [])]
        repeats = repeat_factors(np.hstack(classes), recipe.class_balance)
        if columns := recipe.repair.balance:
            repeats = balanced(repeats, films.cohort.images, self.targets.labels, findings, columns)
        self._order = draw_order(repeats, recipe.steps_for(len(films)) * recipe.batch_size, seed)

    def __len__(self) -> int:
        return len(self._order) // self._batch_size

    def __getitem__(self, step: int) -> Batch:
        rows = self._order[step * self._batch_size + self._own_places]
        # Drawn for the whole batch, so that a film's draws do not depend on the number of ranks.
        random = np.random.default_rng([self._seed, step])
        seeds = random.integers(2**32, size=self._batch_size)[self._own_places]
        draws = random.random((self._batch_size, DRAWS_PER_FILM))[self._own_places]
        changes, targets = self.augmenter.plan(draws, self.targets.of(rows, seeds.tolist()))
        return torch.from_numpy(self._films.pixels(rows))[:, None], changes, targets
