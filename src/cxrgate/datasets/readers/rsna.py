"""The RSNA pneumonia challenge (Shih et al. 2019): a row per opacity, or one for a film without."""

from collections.abc import Sequence

import pandas as pd

from cxrgate.data.cohort import CohortFacts
from cxrgate.data.sheets import MISSING, read_sheet
from cxrgate.data.tables import BOXES, conform
from cxrgate.datasets.reader import DataSetReader, Listing, corners_from_extents, locate

EXTENTS = ("x", "y", "width", "height")


class RsnaReader(DataSetReader):
    # The challenge relabelled NIH's films.
    usual_hospital = "nih"

    def read(self, findings: Sequence[str]) -> Listing:
        (path,) = self.label_tables("stage_?_train_labels")
        sheet = read_sheet(path, required=["patientId", *EXTENTS, "Target"])
        # Despite its heading, this column names a film.
        rows = pd.DataFrame({"id": sheet.names("patientid"), "pneumonia": sheet.labels("target")})
        is_empty = sheet.each(
            EXTENTS, lambda name: sheet.text(name).str.lower().isin(["", *MISSING])
        )
        boxed = sheet.where(~is_empty.all(axis="columns"))
        boxes = corners_from_extents(*map(boxed.pixels, EXTENTS))
        boxes = boxes.assign(image_id=boxed.names("patientid"), finding="pneumonia")

        rows = rows.drop_duplicates()
        ids = rows["id"]
        films = pd.DataFrame({"image_id": ids, "patient_id": ids, "path": locate(self.source, ids)})
        notes = ["An opacity that suggests pneumonia counts as pneumonia."]
        return Listing(
            films,
            rows[["pneumonia"]],
            conform(boxes, BOXES),
            notes,
            facts=CohortFacts(names_patients=False),
        )
