"""The baseline for localisation: one box, in the same place on every film. It reads nothing."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from cxrgate.data.test_set import IOU, Cases, Sample
from cxrgate.stats.estimates import FloatArray
from cxrgate.stats.geometry import paired_iou

FIXED_BOX = "fixed_box"
# The search starts from lesions' own boxes, and more of either barely changes its answer.
MOST_STARTS, STARTS_REFINED, MOST_LESIONS = 200, 3, 2000
STEPS = (0.16, 0.08, 0.04, 0.02, 0.01)
# Each side alone, and then shifts and changes of size along each axis.
MOVES = np.vstack([np.eye(4), [[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, -1, 0], [0, 1, 0, -1]]])


def with_fixed_box(cases: Cases, images: pd.DataFrame, iou: float = IOU) -> Cases:
    """Add the baseline's marks under `FIXED_BOX`, if there are lesions and a model that marks them.

    The box is fitted to the very lesions that it is scored on, which flatters it and no model. It
    is in shares of the film if every film's size is known, and otherwise in pixels.
    """
    sample = cases.localisable
    films, corners = sample.own(cases.lesion_boxes)
    if not (cases.marks and len(films)):
        return cases
    sizes = np.tile(film_sizes(images, sample), 2)
    box = _best_box_of((corners / sizes[films]).tobytes(), iou)
    everywhere = np.column_stack([sample.rows, box * sizes, np.ones(len(sample.rows))])
    everywhere = everywhere.astype(np.float64)
    marks = sample.match(cases.lesion_boxes, everywhere, iou=iou)
    return replace(cases, marks=cases.marks | {FIXED_BOX: marks})


def film_sizes(images: pd.DataFrame, sample: Sample) -> FloatArray:
    """Give each film's width and height, or 1 for all unless every one is known."""
    given = images.reindex(columns=["width", "height"]).iloc[sample.rows]
    sizes = given.apply(pd.to_numeric, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return sizes if (sizes > 0).all() else np.ones_like(sizes)


@lru_cache(maxsize=256)
def _best_box_of(lesions: bytes, iou: float) -> FloatArray:
    """Search once, though every model's gates and dossier ask."""
    return best_box(np.frombuffer(lesions).reshape(-1, 4), iou)


def best_box(lesions: FloatArray, iou: float) -> FloatArray:
    """Search for the box that overlaps the most lesions by more than `iou`."""
    lesions = _spread(lesions[np.lexsort(lesions.T)], MOST_LESIONS)

    def overlaps_of(boxes: FloatArray) -> FloatArray:
        pairs = boxes.repeat(len(lesions), axis=0), np.tile(lesions, (len(boxes), 1))
        return paired_iou(*pairs).reshape(len(boxes), -1)

    def hits_of(boxes: FloatArray) -> FloatArray:
        overlaps = overlaps_of(boxes)
        # The mean overlap is below 1, so it only breaks ties.
        return (overlaps > iou).sum(axis=1) + overlaps.mean(axis=1)

    def refined(box: FloatArray) -> FloatArray:
        for step in STEPS:
            moves = step * MOVES * np.tile(box[2:] - box[:2], 2)
            while (
                best := hits_of(near := np.vstack([box, box + moves, box - moves])).argmax()
            ) > 0:
                box = near[best]
        return box

    own = _spread(lesions, MOST_STARTS)
    # The best box may lie between lesions, so start from the mean of each one's neighbours too.
    neighbours = overlaps_of(own) > iou / 2
    between = neighbours @ lesions / neighbours.sum(axis=1, keepdims=True).clip(1)
    starts = np.vstack([own, between])
    ends = np.array(
        [refined(starts[start]) for start in np.argsort(-hits_of(starts))[:STARTS_REFINED]]
    )
    return ends[hits_of(ends).argmax()]


def _spread(rows: FloatArray, most: int) -> FloatArray:
    return rows[:: 1 + (len(rows) - 1) // most]
