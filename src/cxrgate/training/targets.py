"""A cohort's truth as a few arrays, so that a million films cost megabytes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from cxrgate.cohorts.dataset import ImageDataset
from cxrgate.io.tables import CORNERS
from cxrgate.models.network import Target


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

    def of(self, row: int, seed: int = 0) -> Target:
        own = slice(self._first_box[row], self._first_box[row + 1])
        parts = self.labels[row], self._corners[own], self._box_findings[own]
        labels, boxes, box_findings = map(torch.tensor, parts)
        return Target(labels, boxes, box_findings, seed)
