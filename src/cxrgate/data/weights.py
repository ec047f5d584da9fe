"""A sampling design, as columns of a cohort's images table: `weight`, `stratum` and `wave`."""

import numpy as np
import pandas as pd

from cxrgate.data.sheets import Sheet
from cxrgate.errors import InputError
from cxrgate.stats.estimates import BoolArray, FloatArray

WEIGHT, STRATUM, WAVE = "weight", "stratum", "wave"
DESIGN = (WEIGHT, STRATUM, WAVE)
# An adult's weight in kilograms or pounds takes many values, about a median within these.
BODY_WEIGHTS, MOST_DISTINCT_WEIGHTS = (45, 220), 20
MEANING = "A weight is how many of the hospital's films this one stands for."
RENAME = 'If it is the patient\'s weight, rename the column, as to "body_weight".'


def design_in(sheet: Sheet) -> dict[str, "pd.Series[str]"]:
    """Check a table's design, if it has one, and spell its numbers one way."""
    if WEIGHT not in sheet.cells:
        return {}
    try:
        weights = sheet.numbers(WEIGHT)
        sheet.refuse(weights <= 0, WEIGHT, "is not above 0", "Correct it, or delete the row.")
    except InputError as error:
        raise InputError(f"{error} {MEANING} {RENAME}") from error
    is_varied = STRATUM not in sheet.cells and weights.nunique() > MOST_DISTINCT_WEIGHTS
    if is_varied and BODY_WEIGHTS[0] <= weights.median() <= BODY_WEIGHTS[1]:
        raise InputError(
            f'{sheet.path}: "{sheet.headings[WEIGHT]}" looks like a weight in kilograms or pounds. '
            f'{MEANING}\n{RENAME} Otherwise add a column "{STRATUM}", with each film\'s stratum.'
        )
    numbers = {WEIGHT: weights} | ({WAVE: sheet.numbers(WAVE)} if WAVE in sheet.cells else {})
    spelled = {name: values.astype("str") for name, values in numbers.items()}
    return spelled | ({STRATUM: sheet.names(STRATUM)} if STRATUM in sheet.cells else {})


def has_design(images: pd.DataFrame) -> bool:
    return WEIGHT in images and bool(pd.to_numeric(images[WEIGHT], errors="coerce").notna().any())


def numbers_in(images: pd.DataFrame, column: str) -> FloatArray:
    """Give each film's weight or wave. Either is 1 for a film whose cohort has no design."""
    if column not in images or WEIGHT not in images:
        return np.ones(len(images))
    return pd.to_numeric(images[column], errors="coerce").fillna(1).to_numpy(np.float64)


def weights_of_read(images: pd.DataFrame, is_read: BoolArray, what: str) -> FloatArray:
    """Share the weight of each stratum's unread films among those that were read.

    That is right if a film went unread for a reason that has nothing to do with what it shows.
    """
    weights = numbers_in(images, WEIGHT)
    if STRATUM not in images or not has_design(images) or not is_read.any():
        return weights[is_read]
    codes, names = images[STRATUM].fillna("").factorize()
    drawn, read = np.bincount(codes, weights), np.bincount(codes, weights * is_read)
    for name in names[read == 0]:
        raise InputError(
            f'No film of the stratum "{name}" has {what}, so nothing stands for its films.\n'
            "Have some of them read."
        )
    return (weights * (drawn / read)[codes])[is_read]
