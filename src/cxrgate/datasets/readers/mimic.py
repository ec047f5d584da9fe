"""MIMIC-CXR-JPG (Johnson et al. 2019): a table of films, and CheXpert's labels for each study."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cxrgate.data.cohort import CohortFacts
from cxrgate.data.sheets import MISSING, Sheet, read_sheet
from cxrgate.data.sheets.sheet import without_decimals
from cxrgate.datasets.reader import Listing, WithOfficialSplit, locate, tables_named
from cxrgate.datasets.readers.chexpert import CheXpertReader
from cxrgate.errors import InputError

VIEW_COLUMNS = ("viewposition", "viewcodesequence_codemeaning")


class MimicReader(CheXpertReader, WithOfficialSplit):
    usual_hospital = "mimic"

    def read(self, findings: Sequence[str]) -> Listing:
        (path,) = self.label_tables("mimic-cxr-*-chexpert")
        by_study = read_sheet(path, required=["study_id"])
        studies = _studies_in(by_study)
        by_study.refuse(studies.duplicated(), "study_id", "is listed twice", "Keep one row.")
        labels, notes = self.labels_in(by_study)

        required = ["dicom_id", "subject_id", "study_id", "ViewPosition"]
        sheet = read_sheet(self._table("metadata"), required=required)
        is_labelled = _studies_in(sheet).isin(studies)
        if not is_labelled.any():
            raise InputError(f"{path} labels no study of {sheet.path}. Use tables of one release.")
        sheet = sheet.where(is_labelled)
        names = sheet.names("dicom_id")
        films = pd.DataFrame(
            {"image_id": names, "patient_id": sheet.patients("subject_id")}
            | {"path": locate(self.source, names), "view": _views_in(sheet)}
            | {"study_id": _studies_in(sheet)}
        )
        if self.official_split or tables_named(self.source, "mimic-cxr-*-split"):
            films["official_list"] = names.map(_official_lists(self._table("split"))).fillna("")
        if self.official_split:
            films["split"] = films["official_list"]
        notes.append(
            "Each film has its study's labels. Films of a study with no row of labels, which are "
            f"left out: {(~is_labelled).sum():,}. Films with no view, which may be lateral: "
            f"{(films['view'] == '').sum():,}."
        )
        labels = labels.set_axis(studies).loc[films["study_id"]].set_axis(films.index)
        # A person read the reports of the labelled test set.
        is_mined = "test-set-labeled" not in path.name
        return Listing(films, labels, notes=notes, facts=CohortFacts(is_mined=is_mined))

    def _table(self, kind: str) -> Path:
        if not (found := tables_named(self.source, f"mimic-cxr-*-{kind}")):
            raise InputError(
                f"{self.source} has no mimic-cxr-2.0.0-{kind}.csv.gz. Add it from the download."
            )
        return found[0]


def _studies_in(sheet: Sheet) -> "pd.Series[str]":
    # The folders write study 50000001 as s50000001, and so do some copies of the tables.
    return without_decimals(sheet.names("study_id")).str.removeprefix("s")


def _views_in(sheet: Sheet) -> "pd.Series[str]":
    """Read ViewPosition or, where it is empty, the coded view, which often says lateral."""
    views = pd.Series("", sheet.cells.index, dtype="str")
    for column in VIEW_COLUMNS:
        if column in sheet.cells:
            stated = sheet.text(column)
            views = views.mask((views == "") & ~stated.str.lower().isin(MISSING), stated)
    return views


def _official_lists(path: Path) -> "pd.Series[str]":
    sheet = read_sheet(path, required=["dicom_id", "split"])
    names = sheet.names("dicom_id")
    sheet.refuse(names.duplicated(), "dicom_id", "is listed twice", "Keep one row.")
    return sheet.terms("split").set_axis(names)
