"""CheXpert (Irvin et al. 2019): 1, 0, -1 for uncertain, and blank for not mentioned."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from cxrgate.cohorts.listing import Listing, details_of, meanings_of, stacked
from cxrgate.cohorts.sources import TermReader, locate
from cxrgate.config.cohorts import HedgePolicy
from cxrgate.errors import InputError
from cxrgate.findings import canonical_name
from cxrgate.io.sheets import read_sheet
from cxrgate.io.tables import LABEL_OF

SAME_NAME = (
    *("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Enlarged Cardiomediastinum"),
    *("Fracture", "Lung Opacity", "Pleural Other", "Pneumonia", "Pneumothorax", "Support Devices"),
)
TERMS = {name: canonical_name(name) for name in SAME_NAME} | {
    "Pleural Effusion": "effusion",
    "Lung Lesion": "nodule_or_mass",
}
# The folders before the patient's differ from one edition to the next.
OWN_PATH = r"(?i)((patient\d+)/study\d+/[^/]+)$"


class CheXpertReader(TermReader):
    usual_hospital = "chexpert"

    uncertain: HedgePolicy | None = None
    blank: Literal["unknown", "negative"] | None = None

    def read(self, findings: Sequence[str]) -> Listing:
        return stacked([_read(path, self) for path in self.label_tables("train", "valid")])


def _read(path: Path, config: CheXpertReader) -> Listing:
    sheet = read_sheet(path, required=["Path", "Frontal/Lateral"])
    parts = sheet.names("path").str.replace("\\", "/").str.extract(OWN_PATH)
    remedy = "It must end as in patient00001/study1/view1_frontal.jpg."
    sheet.refuse(parts[0].isna(), "path", "names no patient and study", remedy)
    films = pd.DataFrame(
        {"image_id": parts[0], "patient_id": parts[1].str.lower()}
        | {"path": locate(config.source, parts[0]), "view": ""}
        | details_of(sheet, {"sex": "sex", "age": "age", "ap_or_pa": "view"})
    )
    films.loc[sheet.terms("frontal_or_lateral") == "lateral", "view"] = "LATERAL"

    uncertain, blank = config.uncertain or "unknown", config.blank or "negative"
    values = {"-1": LABEL_OF[uncertain], "": LABEL_OF[blank]}
    labels = {}
    for column, finding in meanings_of(TERMS, config.terms).items():
        if finding in labels:
            raise InputError(f"Two of CheXpert's columns mean {finding}. Map one to null.")
        if finding and column in sheet.cells:
            labels[finding] = sheet.labels(column, values=values)
    notes = [f"An uncertain label (-1) is {uncertain}, and a blank one is {blank}."]
    return Listing(films, pd.DataFrame(labels, films.index), notes=notes)
