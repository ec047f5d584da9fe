"""Four findings on NIH's films, as Google's radiologists read them (Majkowska et al. 2020)."""

from collections.abc import Sequence

from cxrgate.data.findings import canonical_name
from cxrgate.data.sheets import read_sheet
from cxrgate.datasets.reader import DataSetReader, Listing, stacked, tables_named
from cxrgate.datasets.readers.nih import films_of

FINDINGS = ("Airspace opacity", "Fracture", "Nodule or mass", "Pneumothorax")
# Google's own folder, which lies beside another set with a test_labels.csv; then flat copies.
LAYOUTS = (
    "four_findings_expert_labels/{}_labels",
    "four_findings_expert_labels_{}_labels",
    "{}_labels",
)


class NihGoogleReader(DataSetReader):
    usual_hospital = "nih"

    def read(self, findings: Sequence[str]) -> Listing:
        listings = []
        layouts = [[layout.format(part) for part in ("validation", "test")] for layout in LAYOUTS]
        names = next((pair for pair in layouts if tables_named(self.source, *pair)), layouts[0])
        for path in self.label_tables(*names):
            sheet = read_sheet(path, required=["Image Index", "Patient ID", *FINDINGS])
            labels = sheet.each(map(canonical_name, FINDINGS), sheet.labels)
            notes = ["Only the radiologists' four findings are read, not NIH's mined labels."]
            listings.append(Listing(films_of(sheet, self.source), labels, notes=notes))
        return stacked(listings)
