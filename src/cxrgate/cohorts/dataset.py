"""A cohort together with its pixels: what a model trains on or predicts."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cxrgate.cohorts.store import PixelStore
from cxrgate.errors import InputError
from cxrgate.io.tables import Cohort


def source_files(cohort: Cohort) -> dict[str, Path]:
    """Locate each film that is here, by its hash."""
    here = replace(cohort, images=cohort.images[cohort.images["sha256"] != ""])
    return dict(zip(here.images["sha256"], here.film_paths(), strict=True))


def pack_or_refuse(store: PixelStore, files: Mapping[str, Path], sizes: Collection[int]) -> int:
    """Pack films that ingest could read, as another machine's codecs may not. Count the new."""
    packed = store.pack(files, sizes)
    for digest, fault in packed.faults.items():
        raise InputError(
            f"{files[digest]}: {fault}. It was kept when its cohort was ingested, by another "
            "release or with other codecs.\nIngest the cohort again, or install those codecs."
        )
    return packed.decoded


@dataclass(frozen=True)
class ImageDataset:
    cohort: Cohort
    store: PixelStore
    size: int

    @classmethod
    def packed(cls, cohort: Cohort, store: PixelStore, size: int) -> Self:
        # DVC doesn't track the store, so after `dvc pull` the pack stage may never have run here.
        files = dict(zip(cohort.images["sha256"], cohort.film_paths(), strict=True))
        pack_or_refuse(store, files, [size])
        return cls(cohort, store, size)

    def __len__(self) -> int:
        return len(self.cohort.images)

    def in_splits(self, *splits: str) -> Self:
        return type(self)(self.cohort.in_splits(*splits), self.store, self.size)

    def pixels(self, rows: Iterable[int]) -> NDArray[np.uint8]:
        """Stack the films in these rows of the images table, as (films, size, size)."""
        digests = self.cohort.images["sha256"].iloc[list(rows)]
        films = (self.store.read(digest, self.size) for digest in digests)
        return np.fromiter(films, np.dtype((np.uint8, (self.size, self.size))), len(digests))
