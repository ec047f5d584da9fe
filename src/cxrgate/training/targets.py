"""A cohort's truth as a few arrays, so that a million films cost megabytes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from cxrgate.cohorts.dataset import ImageDataset
from cxrgate.io.tables import CORNERS
from cxrgate.models.network import Target


class StackedTargets(NamedTuple):
    """A batch's truth in three tensors, since each costs a loader a file and a GPU a transfer."""

    labels: Tensor  # (films, findings)
    boxes: Tensor  # (all boxes, 4), in order of film
    box_findings: Tensor
    box_counts: list[int]
    seeds: list[int]

    def by_film(self) -> list[Target]:
        """These are views, so the device has nothing to do."""
        boxes, findings = (part.split(self.box_counts) for part in (self.boxes, self.box_findings))
        return list(map(Target, self.labels, boxes, findings, self.seeds))


class Targets:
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
