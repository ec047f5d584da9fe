"""Four findings on NIH's films, as Google's radiologists read them (Majkowska et al. 2020)."""

from collections.abc import Sequence

import pandas as pd

from cxrgate.cohorts.listing import Listing, stacked
from cxrgate.cohorts.readers.nih import films_of
from cxrgate.cohorts.sources import DataSetReader
from cxrgate.findings import canonical_name
from cxrgate.io.sheets import read_sheet

FINDINGS = ("Airspace opacity", "Fracture", "Nodule or mass", "Pneumothorax")


class NihGoogleReader(DataSetReader):
    usual_hospital = "nih"

    def read(self, findings: Sequence[str]) -> Listing:
        listings = []
        parts = (f"four_findings_expert_labels_{part}_labels" for part in ("validation", "test"))
        for path in self.label_tables(*parts):
            sheet = read_sheet(path, required=["Image Index", "Patient ID", *FINDINGS])
            labels = {name: sheet.labels(name) for name in map(canonical_name, FINDINGS)}
            notes = ["Only the radiologists' four findings are read, not NIH's mined labels."]
            listings.append(
                Listing(films_of(sheet, self.source), pd.DataFrame(labels), notes=notes)
            )
        return stacked(listings)
