"""CheXpert (Irvin et al. 2019): 1, 0, -1 for uncertain, and blank for not mentioned."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import pandas as pd

from cxrgate.data.findings import canonical_name
from cxrgate.data.sheets import Sheet, read_sheet
from cxrgate.data.tables import LABEL_OF
from cxrgate.datasets.reader import (
    IS_MINED,
    Listing,
    TermReader,
    details_of,
    list_films,
    locate,
    meanings_of,
    stacked,
    tables_named,
)
from cxrgate.datasets.settings import HedgePolicy
from cxrgate.errors import InputError

SAME_NAME = (
    *("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Enlarged Cardiomediastinum"),
    *("Fracture", "Lung Opacity", "Pleural Other", "Pneumonia", "Pneumothorax", "Support Devices"),
)
TERMS = {name: canonical_name(name) for name in SAME_NAME} | {
    "Pleural Effusion": "effusion",
    "Lung Lesion": "nodule_or_mass",
    # In the radiologists' tables of MIMIC and CheXlocalize.
    "Airspace Opacity": "lung_opacity",
}
# The kinds of each finding (Irvin et al. 2019). The labeller leaves a finding blank where
# a report names only a kind of it.
OPACITIES = ("atelectasis", "consolidation", "edema", "lung_lesion")
KINDS = {
    "enlarged_cardiomediastinum": ("cardiomegaly",),
    "lung_opacity": OPACITIES,
    "airspace_opacity": OPACITIES,
}
# Pneumonia is a diagnosis, which may be reported without these signs.
SIGNS_OF_PNEUMONIA = ("consolidation", "lung_opacity", "airspace_opacity")
# The folders before the patient's differ from one edition to the next.
OWN_PATH = r"(?i)((patient\d+)/study\d+/[^/]+)$"
OWN_STUDY = r"(?i)(patient\d+/study\d+)/?$"
READ_BY_RADIOLOGISTS = r"(?i)(?:^|[/\\])(?:valid|val|test)[/\\]patient"
MAIN_TABLES = ("train", "valid")
# The radiologists' labels, as CheXlocalize has them by film and the test set's release by study.
TEST_TABLES = ("test_labels", "groundtruth")


class CheXpertReader(TermReader):
    usual_hospital = "chexpert"

    uncertain: HedgePolicy | None = None
    """What an uncertain label is, by default unknown."""
    blank: Literal["unknown", "negative"] | None = None
    """What a finding that the report did not mention is, by default negative."""

    def read(self, findings: Sequence[str]) -> Listing:
        paths = self.label_tables(*MAIN_TABLES, *TEST_TABLES)
        # The test set is never pooled with the training set unasked.
        if not self.sheet:
            paths = tables_named(self.source, *MAIN_TABLES) or paths[:1]
        return stacked([_read(path, self) for path in paths])

    def labels_in(self, sheet: Sheet) -> tuple[pd.DataFrame, list[str]]:
        """Read the columns that CheXpert's labeller writes, and say by which policy."""
        uncertain, blank = self.uncertain or "unknown", self.blank or "negative"
        values = {"-1": LABEL_OF[uncertain], "": LABEL_OF[blank]}
        columns: dict[str, str] = {}
        for column, finding in meanings_of(TERMS, self.terms).items():
            if finding and column in sheet.cells:
                if finding in columns.values():
                    raise InputError(f"Two of CheXpert's columns mean {finding}. Map one to null.")
                columns[column] = finding
        if not columns:
            raise InputError(f"{sheet.path} has none of CheXpert's findings. Name another `sheet`.")
        notes = [f"An uncertain label (-1) is {uncertain}, and a blank one is {blank}."]
        if not (filled := _with_implied_labels(sheet)).cells.equals(sheet.cells):
            notes.append("A blank finding is positive or uncertain where a kind of it is.")
        labels = filled.each(columns, partial(filled.labels, values=values))
        return labels.rename(columns=columns), notes


def _with_implied_labels(sheet: Sheet) -> Sheet:
    """Fill in a blank finding where the report named a kind of it, as edema is of opacity."""
    cells = sheet.cells.copy()

    def stated(*columns: str) -> pd.DataFrame:
        present = sheet.cells[sheet.cells.columns.intersection(list(columns))]
        return present.apply(lambda column: column.str.replace(r"[.,]0+$", "", regex=True))

    def fill(finding: str, rows: "pd.Series[bool]", label: str) -> None:
        if finding in cells:
            cells[finding] = cells[finding].mask(rows & (cells[finding] == ""), label)

    for finding in cells.columns.intersection(list(KINDS)):
        kinds = stated(*KINDS[finding])
        for label in ("1", "-1"):
            fill(finding, kinds.eq(label).any(axis="columns"), label)
    has_pneumonia = stated("pneumonia").isin(["1", "-1"]).any(axis="columns")
    for finding in SIGNS_OF_PNEUMONIA:
        fill(finding, has_pneumonia, "-1")
    return replace(sheet, cells=cells)


def _read(path: Path, config: CheXpertReader) -> Listing:
    by_study = path.name.lower().startswith("groundtruth")
    sheet = read_sheet(path, required=["Study" if by_study else "Path"])
    names = _films_of_studies(sheet, config.source) if by_study else sheet.names("path")
    parts = names.str.replace("\\", "/").str.extract(OWN_PATH)
    if not by_study:
        remedy = "It must end as in patient00001/study1/view1_frontal.jpg."
        sheet.refuse(parts[0].isna(), "path", "names no patient and study", remedy)
    films = pd.DataFrame({"image_id": parts[0], "patient_id": parts[1].str.lower()})
    films = films.assign(path=locate(config.source, parts[0]), view="").assign(
        **details_of(sheet, {"sex": "sex", "age": "age", "ap_or_pa": "view"})
    )
    if "frontal_or_lateral" in sheet.cells:
        is_lateral = sheet.terms("frontal_or_lateral") == "lateral"
    else:
        is_lateral = parts[0].str.contains("lateral", case=False)
    films["view"] = films["view"].mask(is_lateral, "LATERAL")
    labels, notes = config.labels_in(sheet)
    # Radiologists labelled the films of the validation and test sets.
    films[IS_MINED] = ~names.str.contains(READ_BY_RADIOLOGISTS) & (not by_study)
    return Listing(films, labels.loc[films.index], notes=notes)


def _films_of_studies(sheet: Sheet, source: Path) -> "pd.Series[str]":
    """Give each film under its study's row. A study with no film gets a name that is not found."""
    studies = sheet.names("study").str.replace("\\", "/").str.extract(OWN_STUDY)[0].str.lower()
    remedy = "It must end as in patient00001/study1."
    sheet.refuse(studies.isna(), "study", "names no patient and study", remedy)
    paths = pd.Series(list_films(source), dtype="str").str.extract(OWN_PATH)[0].dropna()
    films = paths.groupby(paths.str.lower().str.replace(r"/[^/]+$", "", regex=True)).agg(list)
    named = studies.map(lambda study: films.get(study, [f"{study}/view1_frontal.jpg"]))
    return named.explode().astype("str")
