"""Spell a film's sex, view, age and split one way, whichever way its source does."""

import re
import unicodedata

import pandas as pd

from cxrgate.data.findings import canonical_name
from cxrgate.data.sheets import MISSING, Sheet
from cxrgate.data.weights import design_in

SEXES = {"FEMALE": "F", "WOMAN": "F", "MALE": "M", "MAN": "M"}
VIEWS = {"POSTEROANTERIOR": "PA", "PA": "PA", "ANTEROPOSTERIOR": "AP", "AP": "AP"}
SPLIT_SYNONYMS = {
    "training": "train",
    "testing": "test",
    **dict.fromkeys(["val", "valid", "validate"], "validation"),
}
# What DICOM, NIH and MIMIC call them.
OTHER_HEADINGS = {
    "view": ("viewposition", "view_position"),
    "sex": ("patientsex", "patient_sex", "patient_gender", "gender"),
    "age": ("patientage", "patient_age"),
}
# Columns that decide what becomes of a film, so that a cell with no value cannot be passed over.
DECISIVE = ("split", "hospital", "site", "manufacturer", "label_source", *OTHER_HEADINGS)


def with_usual_headings(sheet: Sheet) -> pd.DataFrame:
    """Give the cells, with a copy under our name of each detail that has another heading.

    Any sampling design is checked on the way.
    """
    sheet.each((name for name in DECISIVE if name in sheet.cells), sheet.text)
    copies = {
        name: sheet.text(headings[0])
        for name, others in OTHER_HEADINGS.items()
        if name not in sheet.cells and (headings := [one for one in others if one in sheet.cells])
    }
    return sheet.cells.assign(**copies, **design_in(sheet))


def spell_detail(column: str, value: str) -> str:
    """Spell one value of a column. Those of any other column than these are left as they are.

    >>> spell_detail("sex", "Female"), spell_detail("view", "p.a."), spell_detail("age", "058Y")
    ('F', 'PA', '58')
    """
    if column == "split":
        return SPLIT_SYNONYMS.get(name := canonical_name(value), name)
    if column not in OTHER_HEADINGS:
        return value
    if value.lower() in MISSING:
        return ""
    value = _tidied(value).upper()
    if column == "sex":
        return SEXES.get(value, value)
    if column == "view":
        return VIEWS.get(re.sub(r"[ .-]", "", value), value)
    if re.fullmatch(r"\d[.,]?\d*E[+-]?\d+", value):
        value = f"{float(value.replace(',', '.')):g}"
    return re.sub(r"^0*(\d+)(\.0*)? ?(Y|YRS?|YEARS?)?$", r"\1", value.replace(",", "."))


def spell_details(column: str, values: "pd.Series[str]") -> "pd.Series[str]":
    spellings = {value: spell_detail(column, value) for value in values.dropna().unique()}
    return values.map(spellings).astype("str")


def group_key(name: str) -> str:
    """Spell the name of a site, a reader or another group so that ways of typing it are equal.

    >>> group_key("North  Wing."), group_key("north wing")
    ('north wing', 'north wing')
    """
    return _tidied(name).lower()


def group_keys(names: "pd.Series[str]") -> "pd.Series[str]":
    return names.map({name: group_key(name) for name in names.unique()}).astype("str")


def _tidied(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).removesuffix(".")


def with_details_spelled(films: pd.DataFrame) -> pd.DataFrame:
    present = [column for column in OTHER_HEADINGS if column in films]
    return films.assign(**{column: spell_details(column, films[column]) for column in present})
