"""Training batches, each a pure function of the seed and its step number."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from cxrgate.cohorts.films import Films
from cxrgate.config.models import Recipe
from cxrgate.imaging.geometry import source_pixels_per_model_pixel
from cxrgate.models.network import Target
from cxrgate.tables import CORNERS
from cxrgate.training.augmentation import Augmenter
from cxrgate.training.sampling import draw_order, repeat_factors

type Batch = tuple[Tensor, list[Target]]


class TrainingBatches(Dataset[Batch]):
    """A whole run's batches. Every film takes part, with boxes or without."""

    def __init__(
        self, films: Films, findings: Sequence[str], recipe: Recipe, seed: int, *, boxes: bool
    ) -> None:
        """With `boxes`, class balance counts a finding's boxed films as a class."""
        self._films = films
        self._targets = targets_of(films, findings)
        self._augment = Augmenter(recipe.augmentation)
        self._seed = seed
        self._batch_size = recipe.batch_size
        self._steps = recipe.steps_for(len(films))
        repeats = repeat_factors(self._targets, recipe.class_balance, boxes=boxes)
        self._order = draw_order(repeats, self._steps * recipe.batch_size, seed)

    @property
    def prevalences(self) -> Tensor:
        """Each finding's share of positives, among the films that label it."""
        return torch.stack([target.labels for target in self._targets]).nanmean(dim=0)

    def __len__(self) -> int:
        return self._steps

    def __getitem__(self, step: int) -> Batch:
        rows = self._order[step * self._batch_size : (step + 1) * self._batch_size]
        pixels = torch.from_numpy(self._films.pixels(rows))[:, None]
        with torch.random.fork_rng(devices=[]):
            step_seed = np.random.SeedSequence([self._seed, step]).generate_state(1)[0]
            torch.default_generator.manual_seed(int(step_seed))
            augmented = list(map(self._augment, pixels, (self._targets[row] for row in rows)))
        return torch.stack([film for film, _ in augmented]), [target for _, target in augmented]


def targets_of(films: Films, findings: Sequence[str]) -> list[Target]:
    images, truth, boxes = films.cohort.tables
    labels = (
        truth.pivot(index="image_id", columns="finding", values="label")
        .reindex(index=images["image_id"], columns=list(findings))
        .to_numpy(np.float32, na_value=np.nan)
    )
    boxes = boxes[boxes["finding"].isin(findings)]
    corners = boxes[CORNERS].to_numpy()
    box_findings = np.array([findings.index(name) for name in boxes["finding"]], dtype=np.int64)
    boxes_of = boxes.groupby("image_id").indices

    targets = []
    sizes = images[["image_id", "width", "height"]].itertuples(index=False)
    for film_labels, (image_id, width, height) in zip(labels, sizes, strict=True):
        own = boxes_of.get(image_id, np.empty(0, dtype=np.intp))
        scaled = corners[own] / source_pixels_per_model_pixel(width, height, films.size)
        targets.append(
            Target(
                torch.tensor(film_labels),
                torch.tensor(scaled, dtype=torch.float32),
                torch.tensor(box_findings[own]),
            )
        )
    return targets
