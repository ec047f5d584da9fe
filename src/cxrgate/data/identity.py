"""When two hospitals, patients, cohorts or models are the same. No other module decides that.

Two films are the same if their files are, or if `imaging.copies` finds one exposure in both.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from cxrgate.data.details import group_keys
from cxrgate.data.sheets.sheet import PLACEHOLDER, without_decimals
from cxrgate.stats.estimates import FloatArray

# With fewer different scores than this, two honest tables can agree by chance.
FEWEST_DISTINCT_SCORES = 10
# float32 holds about this many.
MOST_DECIMALS = 6

PUBLIC_SOURCES = {
    "nih": (
        *("ChestX-ray14", "ChestX-ray8", "CXR14", "CXR8", "NIH14", "NIH CXR", "NIH CXR14", "NIHCC"),
        *("NIH ChestX-ray", "NIH ChestX-ray14", "NIH Clinical Center"),
        "National Institutes of Health",
        # These are NIH's films with new labels.
        *("RSNA", "SIIM", "SIIM-ACR", "ChestX-Det", "ChestX-Det10"),
    ),
    "chexpert": ("CheX", "CheXpert Plus", "CheXlocalize", "CheXphoto", "Stanford"),
    "mimic": (
        *("MIMIC-CXR", "MIMIC-CXR-JPG", "BIDMC", "Beth Israel Deaconess"),
        *("Beth Israel Deaconess Medical Center", "Chest ImaGenome", "MS-CXR", "REFLACX"),
    ),
    "padchest": ("PadChest-GR", "BIMCV-PadChest", "San Juan de Alicante"),
    "vindr": ("VinDr-CXR", "VinBigData", "VinBig"),
}
"""By the `usual_hospital` of its readers: a public set's other names, its hospital's, and those of
the sets that were made from its films."""


def hospital_key(name: str) -> str:
    """Spell a hospital's name so that the usual ways of writing it are equal.

    >>> {hospital_key(name) for name in ("St. Mary's", "st_marys", "Saint Marys Hospital")}
    {'stmarys'}
    >>> hospital_key("ChestX-ray14")
    'nih'
    """
    words = _words(name)
    key = "".join(words[:-1] if words[1:] and words[-1] == "hospital" else words)
    return _public_sources().get(key, key)


def names_hospital(text: str, hospital: str) -> bool:
    """Tell whether some run of whole words in a text is the name of a hospital or a data set.

    >>> names_hospital("RSNA and CheXpert", "nih"), names_hospital("Nihon University", "nih")
    (True, False)
    """
    # A hospital such as "nih_boxes" is NIH too.
    keys = {hospital_key(hospital), *_names_within(hospital).intersection(PUBLIC_SOURCES)}
    return not keys.isdisjoint(_names_within(text))


def _names_within(text: str) -> set[str]:
    words = _words(text)
    runs = {"".join(words[start:stop]) for start, stop in combinations(range(len(words) + 1), 2)}
    return {_public_sources().get(run, run) for run in runs}


@cache
def _public_sources() -> dict[str, str]:
    return {"".join(_words(name)): key for key, names in PUBLIC_SOURCES.items() for name in names}


def _words(name: str) -> list[str]:
    letters = unicodedata.normalize("NFKD", name).casefold()
    words = re.findall(r"[^\W_]+", re.sub(r"['\u2019\u0300-\u036f]", "", letters))
    return ["st" if word == "saint" else word for word in words]


def hospitals_of(images: pd.DataFrame) -> "pd.Series[str]":
    """Name the hospital that issued each film's patient id, or give "" where none is named."""
    for column in ("hospital", "site"):
        if column in images:
            names = group_keys(images[column].fillna(""))
            return names.mask(names.str.fullmatch(PLACEHOLDER), "")
    return pd.Series("", images.index, dtype="str")


def hospital_keys(images: pd.DataFrame) -> "pd.Series[str]":
    """Give `hospital_key` for each film's hospital."""
    names = hospitals_of(images)
    return names.map({name: hospital_key(name) for name in names.unique()}).astype("str")


def patient_keys(images: pd.DataFrame) -> "pd.Series[str]":
    """Spell each film's patient id so that, within a hospital, one patient has one spelling."""
    return without_decimals(images["patient_id"]).str.lower()


def content_id(tables: Iterable[pd.DataFrame]) -> str:
    """Hash tables by their values, so that the hash outlives a new pandas or pyarrow."""
    digest = hashlib.sha256()
    for table in tables:
        digest.update(f"{len(table)} rows".encode())
        for name in sorted(table.columns):
            column = table[name]
            digest.update(f"\x1d{name}\x1d".encode())
            if pd.api.types.is_numeric_dtype(column):
                digest.update(column.to_numpy("<f8", na_value=np.inf).tobytes())
            else:
                digest.update("\x1f".join(column.astype("str").fillna("\x1e").tolist()).encode())
    return digest.hexdigest()


def same_scores(first: FloatArray, second: FloatArray) -> bool:
    """Tell whether two lists of scores on the same films are one model's, rounded or rescaled."""
    return equal_but_for_rounding(first, second) or same_order(first, second)


def equal_but_for_rounding(first: FloatArray, second: FloatArray) -> bool:
    decimals = MOST_DECIMALS
    if _are_varied(first, second):
        decimals = min(_decimals(first), _decimals(second))
    return bool(np.abs(first - second).max(initial=0) <= 0.51 * 10.0**-decimals + 1e-7)


def same_order(first: FloatArray, second: FloatArray) -> bool:
    """Tell whether two lists of scores rank the films alike, apart from ties."""
    in_order = (np.diff(second[np.lexsort((second, first))]) >= 0).all()
    return bool(in_order) and _are_varied(first, second)


def _are_varied(first: FloatArray, second: FloatArray) -> bool:
    return min(len(np.unique(first)), len(np.unique(second))) >= FEWEST_DISTINCT_SCORES


def _decimals(scores: FloatArray) -> int:
    exact = (n for n in range(MOST_DECIMALS) if np.abs(scores.round(n) - scores).max() < 1e-9)
    return next(exact, MOST_DECIMALS)
