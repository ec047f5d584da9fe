"""Turn what callers pass into the arrays that the statistics need, or refuse it by name.

An array that is already right is read once or twice, and is not copied.
"""

import math
from collections.abc import Sequence, Sized
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cxrgate.errors import InputError, suggest
from cxrgate.stats.estimates import BoolArray, FloatArray, IntArray

# Sums by patient take a slot for every number up to the highest, so higher ids are renumbered.
MOST_PATIENT_SLOTS = 10_000_000
NUMBERS = (Real, Decimal, np.bool_)
FLAT = "Pass one flat list, array or column."


class InvalidArgumentError(InputError, ValueError):
    """An argument is malformed. The message names it, the first bad value and the remedy.

    Unlike `NotEstimableError`, it means that the call must be mended.

    Examples:
        >>> from cxrgate import stats
        >>> try:
        ...     stats.delong([0, 1, 2], [0.1, 0.8, 0.9])
        ... except stats.InvalidArgumentError as error:
        ...     print(error)
        labels, position 2: 2 is not 0 or 1.
        Use 1 and 0, or True and False, and leave out the films where it is unknown.
    """


def as_labels(name: str, values: ArrayLike) -> BoolArray:
    remedy = "Use 1 and 0, or True and False, and leave out the films where it is unknown."
    array = _numbers(name, values, remedy)
    if array.dtype == bool:
        return array
    labels = array == 1
    _require(name, array, labels | (array == 0), "is not 0 or 1", remedy)
    return labels


def as_scores(name: str, values: ArrayLike, *, missed_allowed: bool = False) -> FloatArray:
    remedy = (
        "Give every lesion a finite score, or minus infinity if it was missed."
        if missed_allowed
        else "Give a finite number for each: leaving out the hard ones would flatter the model."
    )
    scores = _floats(name, values, remedy)
    valid = scores < np.inf if missed_allowed else np.isfinite(scores)
    _require(name, scores, valid, "is not finite", remedy)
    return scores


def as_labelled_scores(
    labels: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None
) -> tuple[BoolArray, FloatArray, IntArray | None]:
    labels, scores = as_labels("labels", labels), as_scores("scores", scores)
    require_same_length("film", labels=labels, scores=scores)
    return labels, scores, as_patients(patients, len(labels), "labels")


def as_patients(values: ArrayLike | None, films: int, counted_by: str) -> IntArray | None:
    """Number the patients in the order of their ids. Small whole numbers stay as they are."""
    if values is None:
        return None
    ids = _array("patients", values)
    require_length("patients", ids, films, counted_by, "film")
    remedy = "Give every film its patient's id, and a new id of its own if the patient is unknown."
    if ids.dtype.kind in "iu" and films:
        lowest = ids.min()
        if lowest >= 0 and ids.max() < max(MOST_PATIENT_SLOTS, films):
            return ids.astype(np.intp, copy=False)
        if lowest == -1:
            _require("patients", ids, ids >= 0, "is pandas' code for a missing id", remedy)
        return np.unique(ids, return_inverse=True)[1]
    if ids.dtype.kind == "f":
        # NumPy makes floats of integers beyond 64 bits' signed range, which would merge ids.
        ids = np.asarray(values, dtype=object)
    numbers, distinct = pd.factorize(ids, sort=True)
    blank = [n for n, one in enumerate(distinct) if isinstance(one, str) and not one.strip()]
    _require("patients", ids, ~np.isin(numbers, [-1, *blank]), "is blank", remedy)
    return numbers


def as_film_numbers(name: str, values: ArrayLike, films: int) -> IntArray:
    remedy = f"Number the films from 0, and below films, which is {films}."
    array = _numbers(name, values, remedy)
    valid = (array >= 0) & (array < films)
    if array.dtype.kind not in "iu":
        # A mask of films would otherwise pass for films 0 and 1.
        valid &= array.dtype != bool and array == np.floor(array)
    _require(name, array, valid, "is not a film's number", remedy)
    return array.astype(np.intp, copy=False)


def as_boxes(name: str, values: ArrayLike) -> FloatArray:
    remedy = "Give each box as a row of x_min, y_min, x_max, y_max, not as a width and a height."
    boxes = _floats(name, values, remedy, dimensions=(1, 2), layout=remedy)
    if not len(boxes):
        return boxes.reshape(0, 4)
    if boxes.shape[1:] != (4,):
        raise InvalidArgumentError(f"{name} has shape {boxes.shape}.\n{remedy}")
    _require(name, boxes, np.isfinite(boxes), "is not finite", remedy)
    in_order = (boxes[:, 0] <= boxes[:, 2]) & (boxes[:, 1] <= boxes[:, 3])
    _require(name, boxes, in_order, "ends before it starts", remedy)
    return boxes


def as_weights(values: ArrayLike) -> FloatArray:
    remedy = "Give each lesion a weight of 0 or more, and some lesion more than 0."
    weights = _floats("weights", values, remedy)
    _require("weights", weights, (weights >= 0) & (weights < np.inf), "is not a weight", remedy)
    if len(weights) and not weights.any():
        raise InvalidArgumentError(f"weights are all 0.\n{remedy}")
    return weights


def as_p_values(values: ArrayLike) -> FloatArray:
    remedy = "Give p-values from 0 to 1, and NaN where there was no test."
    p_values = _floats("p_values", values, remedy)
    _require("p_values", p_values, ~((p_values < 0) | (p_values > 1)), "is not a p-value", remedy)
    return p_values


def as_jackknifed(name: str, values: ArrayLike, layout: str, *dimensions: int) -> FloatArray:
    """Let NaN through, which is what a jackknife gives when there are too few cases."""
    remedy = "Give finite numbers, or NaN where the jackknife had too few cases."
    array = _floats(name, values, remedy, dimensions=dimensions, layout=f"Lay it out as {layout}.")
    _require(name, array, ~np.isinf(array), "is not finite", remedy)
    return array


def as_count(name: str, value: Any, *, least: int = 0) -> int:
    if not (_is_number(value) and least <= value < math.inf and value == int(value)):
        raise InvalidArgumentError(
            f"{name} is {_shown(value)}.\nGive a whole number of {least} or more."
        )
    return int(value)


def require_share(name: str, value: float) -> None:
    if not (_is_number(value) and 0 <= value <= 1):
        raise InvalidArgumentError(
            f"{name} is {_shown(value)}.\nGive a share from 0 to 1, such as 0.9 for 90%."
        )


def require_tail(tail: float) -> None:
    if not (_is_number(tail) and 0 < tail < 0.5):
        raise InvalidArgumentError(
            f"tail is {_shown(tail)}.\nGive a one-sided error between 0 and 0.5, such as 0.025."
        )


def require_rate(rate: float) -> None:
    if not (_is_number(rate) and 0 <= rate < math.inf):
        raise InvalidArgumentError(
            f"rate is {_shown(rate)}.\nGive a finite number of false marks per film, 0 or more."
        )


def require_numbers(**named: float) -> None:
    for name, value in named.items():
        if not _is_number(value):
            raise InvalidArgumentError(f"{name} is {_shown(value)}.\nGive one number.")


def require_choice(name: str, value: str, allowed: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise InvalidArgumentError(f"{name} is {_shown(value)}.\n{suggest(str(value), allowed)}")


def require_instances(kind: type, source: str, **named: object) -> None:
    for name, value in named.items():
        if not isinstance(value, kind):
            raise InvalidArgumentError(
                f"{name} is of type {type(value).__name__}, not {kind.__name__}.\n"
                f"Pass what {source} returns."
            )


def require_same_length(unit: str, **named: Sized) -> None:
    first, *others = named
    for name in others:
        require_length(name, named[name], len(named[first]), first, unit)


def require_length(name: str, values: Sized, length: int, counted_by: str, unit: str) -> None:
    if len(values) != length:
        raise InvalidArgumentError(
            f"{name} has length {len(values):,}, against {length:,} for {counted_by}.\n"
            f"Give one for each {unit}, in the same order."
        )


def _array(
    name: str, values: ArrayLike, dimensions: tuple[int, ...] = (1,), layout: str = FLAT
) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        values = values.tolist()
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InvalidArgumentError(f"{name} has rows of unequal length.\n{layout}") from error
    if array.ndim not in dimensions:
        found = f"has shape {array.shape}" if array.ndim else f"is of type {type(values).__name__}"
        raise InvalidArgumentError(f"{name} {found}.\n{layout}")
    # One word in a list makes NumPy spell out the rest, so that NaN would become "nan".
    return np.asarray(values, dtype=object) if array.dtype.kind in "SU" else array


def _numbers(
    name: str,
    values: ArrayLike,
    remedy: str,
    dimensions: tuple[int, ...] = (1,),
    layout: str = FLAT,
) -> NDArray[Any]:
    """Read numbers of any type, with NaN for every kind of missing value."""
    array = _array(name, values, dimensions, layout)
    if array.dtype.kind in "biuf":
        return array
    array = np.where(pd.isna(array), np.nan, array.astype(object))
    if not all(issubclass(kind, NUMBERS) for kind in set(map(type, array.flat))):
        valid = np.reshape([isinstance(one, NUMBERS) for one in array.flat], array.shape)
        _require(name, array, valid, "is not a number", remedy)
    return array.astype(np.float64)


def _floats(
    name: str,
    values: ArrayLike,
    remedy: str,
    *,
    dimensions: tuple[int, ...] = (1,),
    layout: str = FLAT,
) -> FloatArray:
    array = _numbers(name, values, remedy, dimensions, layout)
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def _require(name: str, array: NDArray[Any], valid: BoolArray, fault: str, remedy: str) -> None:
    if valid.all():
        return
    position = np.unravel_index(valid.argmin(), valid.shape)
    value = array[position]
    missing = not np.ndim(value) and pd.isna(value)
    what = "the value is missing (NaN, None or NA)" if missing else f"{_shown(value)} {fault}"
    where = ", ".join(map(str, position))
    raise InvalidArgumentError(f"{name}, position {where}: {what}.\n{remedy}")


def _is_number(value: object) -> bool:
    return isinstance(value[()] if isinstance(value, np.ndarray) else value, Real)


def _shown(value: object) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    return str(value.tolist() if isinstance(value, np.ndarray) else value)
