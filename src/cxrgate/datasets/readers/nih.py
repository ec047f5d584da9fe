"""NIH ChestX-ray14 (Wang et al. 2017), and Google's relabelling of it (Majkowska et al. 2020)."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cxrgate.data.cohort import CohortFacts
from cxrgate.data.findings import canonical_name
from cxrgate.data.sheets import Sheet, read_sheet, read_text
from cxrgate.data.tables import BOXES, conform
from cxrgate.datasets.reader import (
    Listing,
    WithOfficialSplit,
    corners_from_extents,
    details_of,
    labels_from_terms,
    locate,
    tables_named,
)
from cxrgate.errors import InputError

TERMS = {
    *("atelectasis", "cardiomegaly", "consolidation", "edema", "effusion", "emphysema", "fibrosis"),
    *(
        "hernia",
        "infiltration",
        "mass",
        "nodule",
        "pleural_thickening",
        "pneumonia",
        "pneumothorax",
    ),
}
DETAILS = {
    "patient_age": "age",
    "patient_gender": "sex",
    "patient_sex": "sex",
    "view_position": "view",
    "set_id": "official_list",
}
OFFICIAL_LISTS = ("train_val", "test")


class NihReader(WithOfficialSplit):
    usual_hospital = "nih"

    def read(self, findings: Sequence[str]) -> Listing:
        # The corrected table first; some mirrors carry only the original.
        path, *_older = self.label_tables("Data_Entry_2017_v2020", "Data_Entry_2017")
        sheet = read_sheet(path, required=["Image Index", "Finding Labels", "Patient ID"])
        terms = [
            set(map(canonical_name, cell.split("|"))) - {"no_finding"}
            for cell in sheet.names("finding_labels")
        ]
        sheet.refuse(
            ~pd.Series(map(TERMS.issuperset, terms), sheet.cells.index),
            "finding_labels",
            "is not a list of NIH's findings",
            'Separate them with "|", or write "No Finding".',
        )
        films = _with_official_lists(films_of(sheet, self.source), self)
        labels = labels_from_terms(terms, {term: term for term in TERMS}, films.index)
        notes = ["A finding that a film's row lacks is negative."]
        boxes = _read_boxes(self.source)
        boxed = films["image_id"].isin(boxes["image_id"]).map({True: "yes", False: "no"})
        return Listing(
            films.assign(boxed=boxed), labels, boxes, notes, facts=CohortFacts(is_mined=True)
        )


def films_of(sheet: Sheet, source: Path) -> pd.DataFrame:
    names = sheet.names("image_index")
    # File names write patient 13 as 00000013, and so do some copies of the table.
    patients = sheet.patients().str.lstrip("0")
    columns = {"image_id": names, "patient_id": patients, "path": locate(source, names)}
    return pd.DataFrame(columns | details_of(sheet, DETAILS))


def _with_official_lists(films: pd.DataFrame, config: NihReader) -> pd.DataFrame:
    paths = {name: config.source / f"{name}_list.txt" for name in OFFICIAL_LISTS}
    if not all(path.exists() for path in paths.values()):
        if config.official_split:
            raise InputError(
                f"{config.source} lacks train_val_list.txt or test_list.txt.\n"
                "Add them from NIH's download, or remove `official_split`."
            )
        return films
    list_of = {
        image_id: name for name, path in paths.items() for image_id in read_text(path).split()
    }
    lists = films["image_id"].map(list_of).fillna("")
    films = films.assign(official_list=lists)
    return films.assign(split=lists) if config.official_split else films


def _read_boxes(source: Path) -> pd.DataFrame:
    if not (found := tables_named(source, "BBox_List_2017")):
        return conform([], BOXES)
    # The heading "Bbox [x,y,w,h]" is not quoted, so it reads as four.
    extents = {"x": "Bbox [x", "y": "y", "w": "w", "h": "h]"}
    sheet = read_sheet(
        found[0],
        required=["Image Index", "Finding Label"],
        renamed={ours: [theirs] for ours, theirs in extents.items()},
    )
    terms = sheet.terms("finding_label").replace("infiltrate", "infiltration")
    sheet.refuse(~terms.isin(TERMS), "finding_label", "is not one of NIH's findings", "Correct it.")
    boxes = corners_from_extents(*map(sheet.pixels, extents))
    return conform(boxes.assign(image_id=sheet.names("image_index"), finding=terms), BOXES)
