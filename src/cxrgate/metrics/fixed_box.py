"""The baseline for localisation: one box, in the same place on every film. It reads nothing."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from cxrgate.data.test_set import Cases, Sample
from cxrgate.stats.estimates import FloatArray
from cxrgate.stats.geometry import paired_iou
from cxrgate.stats.marks import Marks

# The search starts from lesions' own boxes, and more of either barely changes its answer.
MOST_STARTS, STARTS_REFINED, MOST_LESIONS = 200, 3, 2000
STEPS = (0.16, 0.08, 0.04, 0.02, 0.01)
# Each side alone, and then shifts and changes of size along each axis.
MOVES = np.vstack([np.eye(4), [[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, -1, 0], [0, 1, 0, -1]]])


@dataclass(frozen=True)
class FixedBox:
    """It is fitted to the very lesions that it is scored on, which flatters it and no model."""

    sample: Sample
    lesions: FloatArray
    film_sizes: FloatArray
    """Width, height, width and height, for each film of the sample."""

    @classmethod
    def of(cls, cases: Cases, images: pd.DataFrame) -> Self:
        """Work in shares of the film if every film's size is known, and otherwise in pixels."""
        sample = cases.localisable
        given = images.reindex(columns=["width", "height"]).iloc[sample.rows]
        sizes = given.apply(pd.to_numeric, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        known = sizes if (sizes > 0).all() else np.ones_like(sizes)
        return cls(sample, cases.lesion_boxes, np.tile(known, 2))

    def marks(self, iou: float) -> Marks:
        films, corners = self.sample.own(self.lesions)
        box = best_box(corners / self.film_sizes[films], iou) if len(films) else np.zeros(4)
        rows = self.sample.rows
        everywhere = np.column_stack([rows, box * self.film_sizes, np.ones(len(rows))])
        return self.sample.match(self.lesions, everywhere, iou=iou)


def with_fixed_box(cases: Cases, images: pd.DataFrame, iou: float = 0.5) -> Cases:
    """Add the baseline, if there are lesions and a model that marks them."""
    if not (cases.marks and cases.localisable.labels.any()):
        return cases
    return replace(cases, fixed_box=FixedBox.of(cases, images).marks(iou))


def best_box(lesions: FloatArray, iou: float) -> FloatArray:
    """Search for the box that overlaps the most lesions by more than `iou`."""
    lesions = _spread(lesions[np.lexsort(lesions.T)], MOST_LESIONS)

    def overlaps_of(boxes: FloatArray) -> FloatArray:
        pairs = boxes.repeat(len(lesions), axis=0), np.tile(lesions, (len(boxes), 1))
        return paired_iou(*pairs).reshape(len(boxes), -1)

    def merits(boxes: FloatArray) -> FloatArray:
        overlaps = overlaps_of(boxes)
        # The mean overlap is below 1, so it only breaks ties.
        return (overlaps > iou).sum(axis=1) + overlaps.mean(axis=1)

    def refined(box: FloatArray) -> FloatArray:
        for step in STEPS:
            moves = step * MOVES * np.tile(box[2:] - box[:2], 2)
            while (best := merits(near := np.vstack([box, box + moves, box - moves])).argmax()) > 0:
                box = near[best]
        return box

    own = _spread(lesions, MOST_STARTS)
    # The best box may lie between lesions, so start from the mean of each one's neighbours too.
    neighbours = overlaps_of(own) > iou / 2
    between = neighbours @ lesions / neighbours.sum(axis=1, keepdims=True).clip(1)
    starts = np.vstack([own, between])
    ends = np.array([refined(starts[one]) for one in np.argsort(-merits(starts))[:STARTS_REFINED]])
    return ends[merits(ends).argmax()]


def _spread(rows: FloatArray, most: int) -> FloatArray:
    return rows[:: 1 + (len(rows) - 1) // most]
