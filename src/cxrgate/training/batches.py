"""Training batches. What befalls a film follows from the seed and its place in the run alone.

So a run is the same whether it is resumed, loaded by several processes or shared among ranks.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from cxrgate.cohorts.dataset import ImageDataset
from cxrgate.config.recipe import Recipe
from cxrgate.runtime import ranks
from cxrgate.training.augmentation import DRAWS_PER_FILM, Augmenter, Changes
from cxrgate.training.sampling import balanced, draw_order, repeat_factors
from cxrgate.training.targets import StackedTargets, Targets

type Batch = tuple[Tensor, Changes, StackedTargets]
"""Films as they are stored, what the device is to do to them, and their truth once it has."""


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
        # Drawn for the whole batch, so that a film's lot does not depend on the number of ranks.
        random = np.random.default_rng([self._seed, step])
        seeds = random.integers(2**32, size=self._batch_size)[self._own_places]
        draws = random.random((self._batch_size, DRAWS_PER_FILM))[self._own_places]
        changes, targets = self.augmenter.plan(draws, self.targets.of(rows, seeds.tolist()))
        return torch.from_numpy(self._films.pixels(rows))[:, None], changes, targets
