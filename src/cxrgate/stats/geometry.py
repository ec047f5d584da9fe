"""Box geometry. A box is (x_min, y_min, x_max, y_max), and pixel i spans [i, i + 1)."""

import numpy as np
from numpy.typing import NDArray

type BoxArray = NDArray[np.float64]


def paired_iou(first: BoxArray, second: BoxArray) -> NDArray[np.float64]:
    """Intersection over union of each box with the box in the same row."""
    low = np.maximum(first[:, :2], second[:, :2])
    high = np.minimum(first[:, 2:], second[:, 2:])
    overlap = np.clip(high - low, 0, None).prod(axis=1)
    union = _area(first) + _area(second) - overlap
    return np.divide(overlap, union, out=np.zeros(len(union)), where=union > 0)


def box_around(mask: NDArray[np.bool_]) -> tuple[int, int, int, int]:
    rows, columns = np.nonzero(mask)
    return int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1


def _area(boxes: BoxArray) -> NDArray[np.float64]:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
