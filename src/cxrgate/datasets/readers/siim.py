"""The SIIM-ACR pneumothorax challenge: a row per mask, whose extent becomes a box."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cxrgate.data.cohort import CohortFacts
from cxrgate.data.sheets import read_sheet
from cxrgate.data.tables import BOXES, CORNERS, conform
from cxrgate.datasets.reader import FRAME, DataSetReader, Listing, locate

MASK_SIDE = 1024
NO_MASK = "-1"


class SiimReader(DataSetReader):
    # The challenge relabelled NIH's films.
    usual_hospital = "nih"

    def read(self, findings: Sequence[str]) -> Listing:
        path, *_others = self.label_tables("*train-rle", "stage_2_train")
        sheet = read_sheet(path, required=["ImageId", "EncodedPixels"])
        runs = sheet.names("encodedpixels")
        sheet.refuse(
            ~runs.str.fullmatch(rf"{NO_MASK}|\d+ +\d+( +\d+ +\d+)*"),
            "encodedpixels",
            "is not a mask",
            f"Give pairs of a gap and a length, or {NO_MASK} for a film without pneumothorax.",
        )
        masked = runs != NO_MASK
        boxes = pd.DataFrame(map(extent_of, runs[masked]), runs.index[masked], CORNERS)
        boxes = boxes.assign(image_id=sheet.names("imageid")[masked], finding="pneumothorax")

        rows = pd.DataFrame(
            {"id": sheet.names("imageid"), "pneumothorax": masked}
        ).drop_duplicates()
        ids = rows["id"]
        films = pd.DataFrame({"image_id": ids, "patient_id": ids, "path": locate(self.source, ids)})
        films[FRAME] = MASK_SIDE
        notes = ["Each mask's extent is a box."]
        return Listing(
            films,
            rows[["pneumothorax"]].astype("Int8"),
            conform(boxes, BOXES),
            notes,
            facts=CohortFacts(names_patients=False),
        )


def extent_of(runs: str) -> tuple[int, int, int, int]:
    """Box a mask whose runs go down the columns, each starting a gap after the one before.

    >>> extent_of("2058 5 1020 2")
    (2, 10, 4, 15)
    """
    edges = np.array(runs.split(), dtype=np.int64).cumsum()
    first_column, first_row = np.divmod(edges[0::2], MASK_SIDE)
    last_column, last_row = np.divmod(edges[1::2] - 1, MASK_SIDE)
    wraps = (last_column > first_column).any()
    top, bottom = (0, MASK_SIDE) if wraps else (first_row.min(), last_row.max() + 1)
    return int(first_column[0]), int(top), int(last_column[-1] + 1), int(bottom)
