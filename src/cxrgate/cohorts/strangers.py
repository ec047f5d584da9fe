"""Films in strangers' surrounds, where a corner marker or a border no longer goes with disease."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cxrgate.cohorts.dataset import ImageDataset
from cxrgate.imaging.surround import chest_mask


@dataclass(frozen=True)
class InStrangersSurrounds(ImageDataset):
    @classmethod
    def of(cls, films: ImageDataset) -> Self:
        return cls(films.cohort, films.store, films.size)

    def pixels(self, rows: Iterable[int]) -> NDArray[np.uint8]:
        rows = list(rows)
        own, strangers = super().pixels(rows), super().pixels(self._donors[rows])
        return np.where(chest_mask(self.size), own, strangers)

    @cached_property
    def _donors(self) -> NDArray[np.intp]:
        """Give each film the next one in the order of their hashes, which knows no label."""
        order = np.argsort(self.cohort.images["sha256"].to_numpy())
        return np.roll(order, -1)[np.argsort(order)]
