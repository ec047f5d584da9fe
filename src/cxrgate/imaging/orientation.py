"""Turn a DICOM film upright, as its PatientOrientation says (PS3.3 C.7.6.1.1.1).

A frontal film is read with its rows running to the patient's left, and its columns to the feet.
Boxes are (count, 4): x_min, y_min, x_max and y_max.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.data.tables import CORNERS

type Boxes = NDArray[np.float64]

UPRIGHT = "LF"


@dataclass(frozen=True)
class Orientation:
    """How a film is stored: the directions in which its rows and its columns run.

    >>> Orientation.of(["R", "FP"]), Orientation.of(["A", "F"])
    (Orientation(code='RF'), Orientation(code='LF'))
    """

    code: str = UPRIGHT

    @classmethod
    def of(cls, patient_orientation: Any) -> Self:
        """Read the tag's value. If it is empty, faulty or a lateral film's, nothing is turned."""
        code = "".join(str(direction).strip()[:1] for direction in patient_orientation or ())
        is_frontal = "".join(sorted(code.upper())) in ("FL", "FR", "HL", "HR")
        return cls(code.upper()) if is_frontal else cls()

    def upright[T: np.generic](self, stored: NDArray[T]) -> NDArray[T]:
        pixels = stored.T if self.is_transposed else stored
        down, across = (-1 if direction in self.code else 1 for direction in "HR")
        return np.ascontiguousarray(pixels[::down, ::across])

    def boxes_upright(self, stored: Boxes, width: float, height: float) -> Boxes:
        """Move boxes from the stored pixels to the upright film, which has this size."""
        return self._flipped(self._transposed(stored), width, height)

    def boxes_as_stored(self, upright: Boxes, columns: float, rows: float) -> Boxes:
        """Move boxes from the upright film to the stored pixels, which have this size."""
        width, height = (rows, columns) if self.is_transposed else (columns, rows)
        return self._transposed(self._flipped(upright, width, height))

    @property
    def is_transposed(self) -> bool:
        return self.code[0] in "FH"

    def _transposed(self, boxes: Boxes) -> Boxes:
        return boxes[:, [1, 0, 3, 2]] if self.is_transposed else boxes

    def _flipped(self, boxes: Boxes, width: float, height: float) -> Boxes:
        left, top, right, bottom = boxes.T
        if "R" in self.code:
            left, right = width - right, width - left
        if "H" in self.code:
            top, bottom = height - bottom, height - top
        return np.column_stack([left, top, right, bottom])


def turned_upright(boxes: pd.DataFrame, turned: pd.DataFrame) -> pd.DataFrame:
    """Move the boxes of these films from their stored pixels to the upright picture."""
    corners = boxes[CORNERS].to_numpy(copy=True)
    for _, films in turned.groupby(["orientation", "width", "height"]):
        code, width, height = films.iloc[0][["orientation", "width", "height"]]
        own = boxes["image_id"].isin(films["image_id"]).to_numpy()
        corners[own] = Orientation(code).boxes_upright(corners[own], width, height)
    return boxes.assign(**dict(zip(CORNERS, corners.T, strict=True)))
