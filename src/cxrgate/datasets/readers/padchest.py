"""PadChest (Bustos et al. 2020): a list of terms for each film, from its Spanish report."""

import re
from collections.abc import Sequence

import pandas as pd

from cxrgate.data.findings import canonical_name
from cxrgate.data.sheets import MISSING, read_sheet
from cxrgate.datasets.reader import (
    IS_MINED,
    Listing,
    TermReader,
    details_of,
    labels_from_terms,
    locate,
    meanings_of,
)

# Whole terms: "pseudonodule" is no nodule, and "pericardial effusion" is not in the pleura.
TERMS = {
    "aortic_calcification": ["aortic atheromatosis"],
    "cardiomegaly": ["cardiomegaly"],
    "effusion": [
        *("pleural effusion", "loculated pleural effusion", "loculated fissural effusion"),
        *("empyema", "hydropneumothorax"),
    ],
    "fracture": [
        *("fracture", "rib fracture", "callus rib fracture"),
        *("clavicle fracture", "humeral fracture", "vertebral fracture"),
    ],
    "mass": ["mass", "pulmonary mass"],
    "nodule": ["nodule", "multiple nodules"],
    "pneumonia": ["pneumonia", "atypical pneumonia"],
    "pneumothorax": ["pneumothorax"],
    "tuberculosis": ["tuberculosis", "tuberculosis sequelae"],
}
PAPER_SUBSET = {"label_method": ["Physician"], "view": ["PA", "AP"]}
DETAILS = {
    "projection": "view",
    "methodlabel": "label_method",
    "patientsex_dicom": "sex",
    "manufacturer_dicom": "manufacturer",
}
QUOTED = r"'([^']*)'"
NO_LIST = ("", *MISSING)
# A report that says no more than this is silent on every finding.
SILENT_TERMS = {"", "unchanged", "exclude", "suboptimal_study"}


class PadChestReader(TermReader):
    usual_hospital = "padchest"
    usual_selection = PAPER_SUBSET

    def read(self, findings: Sequence[str]) -> Listing:
        (path,) = self.label_tables("PADCHEST_chest_x_ray_images_labels_160K*")
        required = ["ImageID", "PatientID", "Labels", "Projection", "MethodLabel"]
        sheet = read_sheet(path, required=required)
        lists = sheet.cells["labels"]
        unlabelled = lists.str.lower().isin(NO_LIST)
        sheet.refuse(
            ~(unlabelled | lists.str.fullmatch(rf"\[\s*({QUOTED}\s*,?\s*)*\]")),
            "labels",
            "is not a list of terms",
            "Write it as PadChest does, such as ['nodule', 'kyphosis'].",
        )
        terms = [set(map(canonical_name, re.findall(QUOTED, cell))) for cell in lists]
        meanings = meanings_of(
            {term: name for name, own in TERMS.items() for term in own}, self.terms
        )
        labels = labels_from_terms(terms, meanings, lists.index)
        if "hydropneumothorax" not in self.terms:
            labels.loc[["hydropneumothorax" in film for film in terms], "pneumothorax"] = 1
        silent = SILENT_TERMS - {term for term, finding in meanings.items() if finding}
        labels.loc[[film <= silent for film in terms]] = pd.NA

        names = sheet.names("imageid")
        films = pd.DataFrame(
            {"image_id": names, "patient_id": sheet.patients("patientid")}
            | {"path": locate(self.source, names)}
            | details_of(sheet, DETAILS)
        )
        # Each film that PadChest marks so is oblique by its DICOM header.
        films["view"] = films["view"].replace("EXCLUDE", "OBLIQUE")
        films[IS_MINED] = films["label_method"].str.lower() != "physician"
        if {"studydate_dicom", "patientbirth"} <= set(sheet.cells):
            taken, born = (
                pd.to_numeric(sheet.cells[column].str[:4], errors="coerce").astype("Int64")
                for column in ("studydate_dicom", "patientbirth")
            )
            films["age"] = (taken - born).astype("str").fillna("")
        notes = [
            "A finding that a film's terms lack is negative. It is unknown if there are no terms, "
            'or only "unchanged", "exclude" or "suboptimal study".'
        ]
        return Listing(films, labels, notes=notes)
