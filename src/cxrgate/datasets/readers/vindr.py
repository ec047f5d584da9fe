"""VinDr-CXR and its VinBigData edition (Nguyen et al. 2022): each radiologist's boxes and calls."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.data.cohort import CohortFacts
from cxrgate.data.findings import canonical_name
from cxrgate.data.sheets import Sheet, read_sheet
from cxrgate.data.tables import BOXES, CORNERS, KEY, LABEL_OF, conform
from cxrgate.datasets.reader import Listing, TermReader, locate, meanings_of, stacked, tables_named
from cxrgate.datasets.settings import HedgePolicy
from cxrgate.errors import InputError
from cxrgate.stats.geometry import BoxArray, paired_iou

# "Calcification" is any in the chest, so it is not aortic calcification.
SAME_NAME = (
    *("Aortic enlargement", "Atelectasis", "Calcification", "Cardiomegaly", "Consolidation", "ILD"),
    *("Infiltration", "Lung Opacity", "Nodule/Mass", "Other lesion", "Pleural thickening"),
    *("Pneumothorax", "Pulmonary fibrosis"),
)
TERMS = {name: canonical_name(name) for name in SAME_NAME} | {
    "Pleural effusion": "effusion",
    "No finding": None,
}
# VinBigData's table leaves these out, so its films are not negative for them.
FURTHER_BOXED = {"Clavicle fracture": "fracture", "Rib fracture": "fracture"} | {
    name: canonical_name(name)
    for name in (
        *("Edema", "Emphysema", "Enlarged PA", "Lung cavity", "Lung cyst", "Mediastinal shift"),
    )
}
# These have no boxes, and are only in image_labels_*.csv.
DIAGNOSES = {"Other disease": "other_diseases"} | {
    name: canonical_name(name)
    for name in ("COPD", "Lung tumor", "Other diseases", "Pneumonia", "Tuberculosis")
}
CALLS = "image_labels_"
SAME_LESION_IOU = 0.3


class VinDrReader(TermReader):
    usual_hospital = "vindr"

    uncertain: HedgePolicy | None = None
    """What an uncertain label is, by default unknown."""

    def read(self, findings: Sequence[str]) -> Listing:
        if self.sheet:
            tables = [self.source / self.sheet]
        else:
            # Each part's table of calls, or else its table of boxes.
            parts = (f"{CALLS}train", "*train"), (f"{CALLS}test", "annotations_test")
            tables = [found[0] for part in parts if (found := tables_named(self.source, *part))]
        return stacked([_read(path, self) for path in tables or self.label_tables("*train")])


def _read(path: Path, config: VinDrReader) -> Listing:
    if (name := path.name.lower().partition(".")[0]).startswith(CALLS):
        share = _share_by_calls(read_sheet(path, required=["image_id"]), config)
        beside = tables_named(path.parent, name.replace(CALLS, "annotations_"))
        drawn = _read_marks(beside[0], config) if beside else None
    else:
        drawn = _read_marks(path, config)
        share = _share_by_marks(drawn[1], config)
    uncertain = config.uncertain or "unknown"
    labels = (share > 0).astype("Int8").mask((share > 0) & (share <= 0.5), LABEL_OF[uncertain])
    labels = labels.mask(share.isna())

    ids = share.index.to_series()
    films = pd.DataFrame({"image_id": ids, "patient_id": ids, "path": locate(config.source, ids)})
    notes = [f"A finding is positive if most readers marked it, and {uncertain} if only some did."]
    if drawn is None:
        return Listing(films, labels, notes=notes, facts=CohortFacts(names_patients=False))
    notes.append(
        f"Different readers' boxes are averaged where their IoU is above {SAME_LESION_IOU}."
    )
    return Listing(
        films, labels, _fused_boxes(*drawn, labels), notes, facts=CohortFacts(names_patients=False)
    )


def _readers_in(sheet: Sheet) -> "pd.Series[str] | str":
    """Name each row's radiologist. A table without that column holds their consensus."""
    return sheet.names("rad_id") if "rad_id" in sheet.cells else "consensus"


def _read_marks(path: Path, config: VinDrReader) -> tuple[Sheet, pd.DataFrame]:
    sheet = read_sheet(path, required=["image_id", "class_name", *CORNERS])
    meanings, terms = meanings_of(TERMS | FURTHER_BOXED, config.terms), sheet.terms("class_name")
    remedy = "Map it under the cohort's `terms`, to a finding or to null."
    sheet.refuse(~terms.isin(meanings), "class_name", "is not a known class", remedy)
    marks = pd.DataFrame({"image_id": sheet.names("image_id"), "finding": terms.map(meanings)})
    return sheet, marks.assign(reader=_readers_in(sheet))


def _share_by_marks(marks: pd.DataFrame, config: VinDrReader) -> pd.DataFrame:
    """Give the share of each film's readers who drew each finding."""
    findings = {*meanings_of(TERMS, config.terms).values(), *marks["finding"].dropna()}
    readers = marks.groupby("image_id", sort=False)["reader"].nunique()
    votes = marks.groupby(KEY)["reader"].nunique().unstack()
    votes = votes.reindex(readers.index, columns=sorted(filter(None, findings)))
    return votes.fillna(0).div(readers, axis="index")


def _share_by_calls(sheet: Sheet, config: VinDrReader) -> pd.DataFrame:
    """Do as `_share_by_marks` does, among the readers who gave a call."""
    meanings = meanings_of(TERMS | FURTHER_BOXED | DIAGNOSES, config.terms)
    for column in sheet.cells.columns.drop(["image_id", "rad_id", *meanings], errors="ignore"):
        raise InputError(
            f'{sheet.path}: the column "{sheet.headings[column]}" is not a known class.\n'
            "Map it under the cohort's `terms`, to a finding or to null."
        )
    keys = pd.DataFrame({"image_id": sheet.names("image_id"), "reader": _readers_in(sheet)})
    sheet.refuse(keys.duplicated(), "image_id", "has two rows of one reader", "Keep one.")
    columns = {
        name: finding for name, finding in meanings.items() if finding and name in sheet.cells
    }
    calls: dict[str, pd.Series] = {}
    given = sheet.each(columns, sheet.labels).astype("boolean")
    for column, finding in columns.items():
        # Kleene's "or", for columns that mean one finding.
        calls[finding] = given[column] | calls.get(finding, False)
    return pd.DataFrame(calls).astype("float64").groupby(keys["image_id"], sort=False).mean()


def _fused_boxes(sheet: Sheet, marks: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    long = labels.melt(var_name="finding", value_name="label", ignore_index=False).reset_index()
    on_positive = marks.merge(long, how="left")["label"].eq(1).fillna(False).set_axis(marks.index)
    marks, corners = marks[on_positive], sheet.where(on_positive).corners()
    image_ids, findings, drawn_by = marks.to_numpy().T
    drawn = corners.to_numpy()
    boxes = [
        (image_ids[rows[0]], findings[rows[0]], *box)
        for rows in marks.groupby(KEY).indices.values()
        for box in fuse(drawn[rows], list(drawn_by[rows]))
    ]
    return conform(boxes, BOXES)


def fuse(boxes: BoxArray, readers: Sequence[str]) -> Iterator[BoxArray]:
    """Average the boxes that different readers drew around one lesion, whatever their order."""
    lesions: list[dict[str, BoxArray]] = []
    for row in np.lexsort(boxes.T):
        overlaps = [
            0 if readers[row] in lesion else paired_iou(_mean(lesion)[None], boxes[row, None])[0]
            for lesion in lesions
        ]
        if max(overlaps, default=0) > SAME_LESION_IOU:
            lesions[np.argmax(overlaps)][readers[row]] = boxes[row]
        else:
            lesions.append({readers[row]: boxes[row]})
    return map(_mean, lesions)


def _mean(lesion: dict[str, BoxArray]) -> BoxArray:
    return np.mean(list(lesion.values()), axis=0)
