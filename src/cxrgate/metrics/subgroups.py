"""Divide a cohort's films by a column of its images table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cxrgate.data.details import group_keys, spell_details
from cxrgate.data.sheets import MISSING
from cxrgate.errors import InputError, suggest
from cxrgate.stats.estimates import BoolArray, IntArray

USUAL_VARIABLES = ("sex", "age", "view", "site", "manufacturer")
SITE_COLUMNS = ("site", "hospital")
MAX_GROUPS = 50
# The name of a smaller group could single out a patient, so it is never published.
MIN_PATIENTS_TO_NAME = 10
UNKNOWN = "unknown"
AGE_BANDS = {"under 18": 0, "18 to 39": 18, "40 to 59": 40, "60 to 79": 60, "80 and over": 80}
USUAL_GROUPS = {"sex": ("F", "M"), "age": tuple(AGE_BANDS), "view": ("AP", "PA")}
OLDEST_PLAUSIBLE_AGE = 120
# The units of a DICOM age string, such as 058Y.
YEARS_PER_UNIT = {"": 1, "y": 1, "m": 1 / 12, "w": 1 / 52, "d": 1 / 365}
BANDS = 5
YES_AND_NO = {
    **dict.fromkeys(["1", "1.0", "true", "yes"], "yes"),
    **dict.fromkeys(["0", "0.0", "false", "no"], "no"),
}


@dataclass(frozen=True)
class Subgroup:
    variable: str
    group: str
    films: BoolArray


def subgroups_of(images: pd.DataFrame, variables: Sequence[str] | None = None) -> list[Subgroup]:
    """Divide by the given columns, or by each usual one that is present and has few values."""
    subgroups = []
    for variable in variables or [name for name in USUAL_VARIABLES if name in images]:
        if variable not in images:
            raise InputError(
                f'The images table has no column "{variable}". {suggest(variable, images.columns)}'
            )
        values = spell_details(variable, images[variable].astype("str").fillna(""))
        groups = _age_bands(values) if variable == "age" else _categories(values)
        if len(groups) <= MAX_GROUPS:
            subgroups += [Subgroup(variable, name, films) for name, films in groups.items()]
        elif variables:
            raise InputError(
                f'"{variable}" has more than {MAX_GROUPS} values. Merge them into fewer groups.'
            )
    return subgroups


def absent_groups(images: pd.DataFrame) -> list[str]:
    """Say, in sentences, which usual groups have no film, and which details nobody recorded."""
    lists: dict[str, list[str]] = {"No film has": [], "Not recorded": [], "Not all understood": []}
    for variable, usual in USUAL_GROUPS.items():
        values = images.get(variable, pd.Series("", images.index)).astype("str").fillna("")
        is_filled = ~spell_details(variable, values).str.lower().isin(["", UNKNOWN])
        found = [own for own in subgroups_of(values.to_frame(variable)) if own.group in usual]
        if not is_filled.any():
            lists["Not recorded"].append(variable)
        elif sum(subgroup.films.sum() for subgroup in found) < is_filled.sum():
            # "AP erect" or a sex of 1 may be just the group that seems to be absent.
            lists["Not all understood"] += [variable] if len(found) < len(usual) else []
        else:
            present = {subgroup.group for subgroup in found}
            lists["No film has"] += [f"{variable} {name}" for name in usual if name not in present]
    return [f"{title}: {'; '.join(items)}." for title, items in lists.items() if items]


def groups_in(images: pd.DataFrame, column: str) -> "pd.Series[str]":
    """Name each film's group. A film with no value, as in a table without the column, has none."""
    groups = pd.Series(None, index=range(len(images)), dtype="str")
    if column not in images:
        return groups
    values = images[column].astype("str").fillna("").str.strip()
    values = values.mask(values.str.lower().isin([*MISSING, UNKNOWN]), "")
    numbers = pd.to_numeric(values.str.replace(",", "."), errors="coerce")
    if column != "age" and numbers.nunique() > MAX_GROUPS:
        values = pd.qcut(numbers, BANDS, duplicates="drop").astype("str")
    elif column != "age" and values.str.lower().isin(["", *YES_AND_NO]).all():
        values = values.str.lower().map(YES_AND_NO)
    for subgroup in subgroups_of(pd.DataFrame({column: values}), [column]):
        if subgroup.group != UNKNOWN:
            groups[subgroup.films] = subgroup.group
    return groups


def strata_of(images: pd.DataFrame, column: str) -> IntArray:
    """Number each film by its value in a column, however many there are. No value is one too."""
    if column not in images:
        return np.zeros(len(images), dtype=np.intp)
    return group_keys(spell_details(column, images[column].astype("str").fillna(""))).factorize()[0]


def sites_of(images: pd.DataFrame) -> Iterator[Subgroup]:
    """Yield each site of a cohort that has several."""
    for column in SITE_COLUMNS:
        strata = strata_of(images, column)
        for stratum in (
            np.flatnonzero(np.bincount(strata) >= MIN_PATIENTS_TO_NAME) if strata.any() else ()
        ):
            name = images[column].astype("str").fillna("")[films := strata == stratum].mode()[0]
            yield Subgroup(column, name.strip() or UNKNOWN, films)


def nameable(figures: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of a subgroups table that may be published."""
    return figures[figures[["patients_pos", "patients_neg"]].max(axis=1) >= MIN_PATIENTS_TO_NAME]


def _categories(values: "pd.Series[str]") -> dict[str, BoolArray]:
    """Ignore letter case and spacing, and name each group by its commonest spelling."""
    values = values.replace("", UNKNOWN)
    codes, keys = group_keys(values).factorize(sort=True)
    # One group past the limit is enough to show that there are too many.
    members = (codes == code for code in range(min(len(keys), MAX_GROUPS + 1)))
    return {values[films].mode()[0]: films for films in members}


def _age_bands(values: "pd.Series[str]") -> dict[str, BoolArray]:
    # As anonymisers write the oldest.
    values = values.str.replace(r"^>=? ?([89]\d)$|^([89]\d) ?\+$", "90", regex=True)
    parts = values.str.lower().str.replace(",", ".").str.extract(r"^(\d+\.?\d*)\s*([ymwd]?)$")
    years = (parts[0].astype(float) * parts[1].map(YEARS_PER_UNIT).astype(float)).to_numpy(
        np.float64
    )
    known = years <= OLDEST_PLAUSIBLE_AGE
    band = np.digitize(years, list(AGE_BANDS.values())) - 1
    bands = {name: known & (band == index) for index, name in enumerate(AGE_BANDS)}
    return {name: films for name, films in (bands | {UNKNOWN: ~known}).items() if films.any()}
