"""The AFROC family of figures of merit (Chakraborty and Berbaum 2004), jackknifed in n log n."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from cxrgate.stats.arguments import (
    as_jackknifed,
    as_patients,
    as_weights,
    require_choice,
    require_instances,
    require_length,
    require_numbers,
)
from cxrgate.stats.estimates import (
    Estimate,
    FloatArray,
    IntArray,
    NotEstimableError,
    wins_over,
)
from cxrgate.stats.marks import Marks

type Figure = Literal["wafroc", "wafroc1", "afroc", "afroc1"]


@dataclass(frozen=True, init=False)
class Jackknife:
    """A figure, and the same figure with each film or patient left out in turn.

    Attributes:
        value: The figure on all films.
        left_out: The figure without each film, or without each patient in the order of their ids.
            It is NaN throughout if there are too few for a variance.

    Raises:
        InvalidArgumentError: A value is not a number, or `left_out` holds an infinity.

    Examples:
        >>> figure = Jackknife(0.75, [0.5, 1.0])
        >>> figure.estimate().se, figure.pseudovalues.tolist()
        (0.25, [1.0, 0.5])
    """

    value: float
    left_out: FloatArray

    def __init__(self, value: float, left_out: ArrayLike) -> None:
        require_numbers(value=value)
        # The class is frozen, so its fields cannot be assigned.
        vars(self).update(value=value, left_out=as_jackknifed("left_out", left_out, "one row", 1))

    @property
    def se(self) -> float:
        return math.sqrt((len(self.left_out) - 1) * self.left_out.var())

    def estimate(self) -> Estimate:
        return Estimate.symmetric(self.value, self.se, df=len(self.left_out) - 1)

    @property
    def pseudovalues(self) -> FloatArray:
        """Centred on the figure itself, as `dbm` expects."""
        return self.value + (len(self.left_out) - 1) * (self.left_out.mean() - self.left_out)


def afroc(
    marks: Marks,
    figure: Figure = "wafroc",
    *,
    patients: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Jackknife:
    """Estimate how often a lesion outscores the top false mark of a reference film.

    The figures are Chakraborty and Berbaum's (2004). Missed lesions tie with unmarked films, so a
    model that marks nothing scores 0.5.

    Args:
        marks: The ratings, as from `match_marks`.
        figure: "wafroc", "wafroc1", "afroc" or "afroc1". Reference films are those without a
            lesion or, for the figures that end in 1, all films.
        patients: Each film's patient id. The jackknife then leaves out patients, not films.
        weights: Each lesion's weight, for the figures that start with w. By default a film's
            lesions share a weight of 1 equally.

    Returns:
        The figure with its jackknife, whose `estimate()` gives the interval.

    Raises:
        InvalidArgumentError: `figure` is unknown, `patients` does not give one id for each film,
            or `weights` does not give one weight for each lesion.
        NotEstimableError: There are no lesions, or no reference films.

    Examples:
        >>> marks = Marks(4, [0, 1], [0.9, 0.3], false_films=[2], false_scores=[0.4])
        >>> afroc(marks).value
        0.75
    """
    require_instances(Marks, "match_marks", marks=marks)
    # The literature spells it wAFROC.
    name = str(figure).lower()
    require_choice("figure", name, get_args(Figure.__value__))
    patients = as_patients(patients, marks.films, "marks.films")
    if weights is not None:
        weights = as_weights(weights)
        require_length("weights", weights, len(marks.lesion_films), "marks.lesion_films", "lesion")

    marks.require_lesions()
    lesions_per_film = np.bincount(marks.lesion_films, minlength=marks.films)
    is_reference = (lesions_per_film == 0) | name.endswith("1")
    if not is_reference.any():
        raise NotEstimableError("no negative films")
    if not name.startswith("w"):
        weights = np.ones(len(marks.lesion_films))
    elif weights is None:
        weights = 1 / lesions_per_film[marks.lesion_films]

    top_false = np.full(marks.films, -np.inf)
    np.maximum.at(top_false, marks.false_films, marks.false_scores)
    units = np.arange(marks.films) if patients is None else _renumbered(patients)
    return _jackknife(
        marks.lesion_scores,
        weights,
        units[marks.lesion_films],
        top_false[is_reference],
        units[is_reference],
    )


def _jackknife(
    lesions: FloatArray,
    weights: FloatArray,
    lesion_units: IntArray,
    references: FloatArray,
    reference_units: IntArray,
) -> Jackknife:
    """Subtract each unit's pairs from the total, rather than recounting without it.

    A pair whose lesion and reference film both belong to the unit is subtracted twice, and is
    added back once.
    """
    units = max(lesion_units.max(), reference_units.max()) + 1
    unit_weight = np.bincount(lesion_units, weights, units)
    unit_references = np.bincount(reference_units, minlength=units)

    as_lesion = np.bincount(lesion_units, weights * wins_over(lesions, references), units)
    as_reference = np.bincount(reference_units, _weight_above(references, lesions, weights), units)

    # Offsetting ranks by unit sorts the units apart, so one search counts the wins within each.
    ranks = _renumbered(np.concatenate([lesions, references]))
    keys = (np.concatenate([lesion_units, reference_units]) * len(ranks) + ranks).astype(float)
    in_earlier_units = (unit_references.cumsum() - unit_references)[lesion_units]
    own_wins = wins_over(keys[: len(lesions)], keys[len(lesions) :]) - in_earlier_units
    as_both = np.bincount(lesion_units, weights * own_wins, units)

    total = as_lesion.sum()
    value = float(total / (len(references) * weights.sum()))
    if min(np.count_nonzero(unit_weight), np.count_nonzero(unit_references)) < 2:
        return Jackknife(value, np.full(units, np.nan))
    pairs_left = (len(references) - unit_references) * (weights.sum() - unit_weight)
    return Jackknife(value, (total - as_lesion - as_reference + as_both) / pairs_left)


def _weight_above(references: FloatArray, lesions: FloatArray, weights: FloatArray) -> FloatArray:
    """Sum the weights of the lesions that beat each reference score, with a tie as half."""
    order = np.argsort(lesions)
    ordered, below = lesions[order], np.append(0, weights[order].cumsum())
    left, right = (
        ordered.searchsorted(references, "left"),
        ordered.searchsorted(references, "right"),
    )
    return below[-1] - (below[left] + below[right]) / 2


def _renumbered(values: FloatArray | IntArray) -> IntArray:
    return np.unique(values, return_inverse=True)[1]
