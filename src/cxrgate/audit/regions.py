"""Parts of a film, as masks on a square grid of any size."""

import numpy as np

from cxrgate.data.findings import parts_of
from cxrgate.data.tables import CORNERS, Cohort
from cxrgate.imaging.surround import Mask
from cxrgate.stats.geometry import BoxArray

# A lesion fades out past its box.
MARGIN = np.array([-0.03, -0.03, 0.03, 0.03])


def box_mask(boxes: BoxArray, size: int) -> Mask:
    """Mark every pixel that one of the boxes, in shares of the film, touches."""
    mask = np.zeros((size, size), dtype=bool)
    low, high = np.floor(boxes[:, :2] * size), np.ceil(boxes[:, 2:] * size)
    for left, top, right, bottom in np.hstack([low, high]).clip(0, size).astype(int):
        mask[top:bottom, left:right] = True
    return mask


def lesions_by_row(cohort: Cohort, finding: str | None = None) -> dict[int, BoxArray]:
    """Give each boxed film's boxes in shares of the film: one finding's, or else all."""
    boxes = cohort.boxes
    if finding:
        boxes = boxes[boxes["finding"].isin([finding, *parts_of(finding)])]
    films = cohort.images[["image_id", "width", "height"]].assign(row=range(len(cohort.images)))
    boxes = boxes.merge(films)
    shares = boxes[CORNERS].to_numpy() / boxes[["width", "height"] * 2].to_numpy(np.float64)
    return {int(str(row)): shares[own] for row, own in boxes.groupby("row").indices.items()}


def place_in_words(row: int, column: int, side: int) -> str:
    """Name a cell of a square grid by its third of the picture, as the viewer sees it.

    >>> place_in_words(0, 11, 12), place_in_words(6, 6, 12)
    ('the upper right', 'the centre')
    """
    places = (
        ("upper left", "top", "upper right"),
        ("left", "centre", "right"),
        ("lower left", "bottom", "lower right"),
    )
    return f"the {places[3 * row // side][3 * column // side]}"
