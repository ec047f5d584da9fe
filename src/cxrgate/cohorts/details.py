"""Spell a film's sex, view, age and split one way, whichever way its source does."""

import pandas as pd

from cxrgate.cohorts.config import CohortConfig
from cxrgate.errors import InputError
from cxrgate.findings import canonical_name
from cxrgate.io.sheets import read_sheet
from cxrgate.io.tables import EITHER_DEVELOPMENT_SPLIT, SPLITS

SEXES = {"FEMALE": "F", "MALE": "M"}
SPLIT_SYNONYMS = {"training": "train", "val": "validation", "valid": "validation"}


def with_details_spelled(films: pd.DataFrame) -> pd.DataFrame:
    films = films.copy()
    if "sex" in films:
        films["sex"] = films["sex"].str.upper().replace(SEXES)
    if "view" in films:
        films["view"] = films["view"].str.upper()
    if "age" in films:
        ages = films["age"].str.upper().str.replace(",", ".")
        films["age"] = ages.str.replace(r"^0*(\d+)(\.0*|Y)?$", r"\1", regex=True)
    return films


def with_splits(films: pd.DataFrame, config: CohortConfig) -> pd.DataFrame:
    """Take the split from the split sheet, if there is one."""
    if config.role == "extra":
        return films.assign(split="train")
    if config.split_sheet:
        sheet = read_sheet(config.source / config.split_sheet, required=["image_id", "split"])
        image_ids = sheet.names("image_id").str.replace("\\", "/")
        sheet.refuse(image_ids.duplicated(), "image_id", "is listed twice", "Keep one row.")
        splits = sheet.names("split").set_axis(image_ids)
        films = films.assign(split=films["image_id"].map(splits).fillna(""))
    if "split" not in films:
        return films

    spellings = {text: canonical_name(text) for text in films["split"].unique()}
    spelled = films["split"].map(spellings).replace(SPLIT_SYNONYMS)
    wrong = films[~spelled.isin([*SPLITS, EITHER_DEVELOPMENT_SPLIT])]
    if config.role == "internal" and not wrong.empty:
        image_id, value = wrong.iloc[0][["image_id", "split"]]
        raise InputError(
            f"{config.source / (config.split_sheet or '')}: the split of "
            f'"{image_id}" is "{value}" ({len(wrong):,} such films).\n'
            f"Give every film one of {', '.join(SPLITS)}."
        )
    return films.assign(split=spelled)
