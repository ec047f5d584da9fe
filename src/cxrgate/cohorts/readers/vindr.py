"""VinDr-CXR and its VinBigData edition (Nguyen et al. 2022): a row per box of each radiologist."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.cohorts.listing import NO_PATIENT_IDS, Listing, meanings_of, stacked
from cxrgate.cohorts.sources import TermReader, locate
from cxrgate.config.cohorts import HedgePolicy
from cxrgate.findings import canonical_name
from cxrgate.imaging.geometry import BoxArray, paired_iou
from cxrgate.io.sheets import read_sheet
from cxrgate.io.tables import BOXES, CORNERS, KEY, LABEL_OF, conform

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
SAME_LESION_IOU = 0.3


class VinDrReader(TermReader):
    usual_hospital = "vindr"

    uncertain: HedgePolicy | None = None

    def read(self, findings: Sequence[str]) -> Listing:
        tables = self.label_tables("*train", "annotations_test")
        return stacked([_read(path, self) for path in tables])


def _read(path: Path, config: VinDrReader) -> Listing:
    sheet = read_sheet(path, required=["image_id", "class_name", *CORNERS])
    meanings, terms = meanings_of(TERMS, config.terms), sheet.terms("class_name")
    remedy = "Map it under the cohort's `terms`, to a finding or to null."
    sheet.refuse(~terms.isin(meanings), "class_name", "is not a known class", remedy)
    marks = pd.DataFrame({"image_id": sheet.names("image_id"), "finding": terms.map(meanings)})
    # A table without readers holds their consensus.
    marks["reader"] = sheet.names("rad_id") if "rad_id" in sheet.cells else "consensus"

    readers = marks.groupby("image_id", sort=False)["reader"].nunique()
    votes = marks.groupby(KEY)["reader"].nunique().unstack()
    votes = votes.reindex(readers.index, columns=sorted(set(filter(None, meanings.values()))))
    share = votes.fillna(0).div(readers, axis="index")
    uncertain = config.uncertain or "unknown"
    labels = (share > 0).astype("Int8").mask((share > 0) & (share <= 0.5), LABEL_OF[uncertain])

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

    ids = readers.index.to_series()
    films = pd.DataFrame({"image_id": ids, "patient_id": ids, "path": locate(config.source, ids)})
    notes = [
        f"A finding is positive if most readers marked it, and {uncertain} if only some did.",
        f"Different readers' boxes are averaged where their IoU is above {SAME_LESION_IOU}.",
        NO_PATIENT_IDS,
    ]
    return Listing(films, labels, conform(boxes, BOXES), notes)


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
