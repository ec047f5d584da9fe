"""NIH ChestX-ray14 (Wang et al., CVPR 2017), in the layout of its download."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cxrgate.cohorts.readers.shared import list_files, stack_labels
from cxrgate.config.cohorts import CohortConfig
from cxrgate.errors import InputError
from cxrgate.findings import canonical_name
from cxrgate.sheets import read_sheet
from cxrgate.tables import BOXES, Cohort, conform

# The corrected table first; some mirrors carry only the original.
LABEL_FILES = ("Data_Entry_2017_v2020.csv", "Data_Entry_2017.csv")
BOX_FILE = "BBox_List_2017.csv"
TERMS = frozenset(
    {
        "atelectasis",
        "cardiomegaly",
        "consolidation",
        "edema",
        "effusion",
        "emphysema",
        "fibrosis",
        "hernia",
        "infiltration",
        "mass",
        "nodule",
        "pleural_thickening",
        "pneumonia",
        "pneumothorax",
    }
)
DETAILS = {
    "patient_age": "age",
    "patient_gender": "sex",
    "patient_sex": "sex",
    "view_position": "view",
}


def read_nih(config: CohortConfig, findings: Sequence[str]) -> Cohort:
    candidates = [config.source / name for name in LABEL_FILES]
    sheet = read_sheet(
        next(filter(Path.exists, candidates), candidates[0]),
        required=["Image Index", "Finding Labels", "Patient ID"],
    )
    labelled = [finding for finding in findings if finding in TERMS]
    if not labelled:
        raise InputError(f"NIH labels none of the findings. It has: {', '.join(sorted(TERMS))}.")

    terms = sheet.names("finding_labels").map(
        lambda cell: frozenset(map(canonical_name, cell.split("|"))) - {"no_finding"}
    )
    sheet.refuse(
        ~terms.map(TERMS.issuperset),
        "finding_labels",
        "is not a list of NIH's findings",
        'Separate them with "|", or write "No Finding".',
    )
    names = sheet.names("image_index")
    # The download unpacks to one folder or to twelve, depending on the mirror.
    locations = {path.name: path.as_posix() for path in list_files(config.source)}
    images = pd.DataFrame(
        {
            "image_id": names,
            "patient_id": sheet.names("patient_id"),
            "path": names.map(lambda name: locations.get(name, f"images/{name}")),
        }
        | {ours: sheet.cells[theirs] for theirs, ours in DETAILS.items() if theirs in sheet.cells}
    )
    labels = {name: pd.Series([name in film for film in terms], terms.index) for name in labelled}
    return Cohort(images, stack_labels(names, labels), _read_boxes(config.source, labelled))


def _read_boxes(source: Path, findings: Sequence[str]) -> pd.DataFrame:
    if not (source / BOX_FILE).exists():
        return conform([], BOXES)
    # The heading "Bbox [x,y,w,h]" is not quoted, so it reads as four.
    corner_headings = {"x": "Bbox [x", "y": "y", "w": "w", "h": "h]"}
    sheet = read_sheet(
        source / BOX_FILE, required=["Image Index", "Finding Label"], renamed=corner_headings
    )
    terms = sheet.terms("finding_label").replace("infiltrate", "infiltration")
    sheet.refuse(~terms.isin(TERMS), "finding_label", "is not one of NIH's findings", "Correct it.")
    x, y, width, height = map(sheet.numbers, corner_headings)
    boxes = pd.DataFrame({"image_id": sheet.names("image_index"), "finding": terms}).assign(
        x_min=x, y_min=y, x_max=x + width, y_max=y + height
    )
    return conform(boxes[terms.isin(findings)], BOXES)
