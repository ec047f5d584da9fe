"""What development films say of a model: the figures that choose a recipe, and spend no look."""

import math
from contextlib import suppress
from statistics import fmean
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from cxrgate.data.files import Record
from cxrgate.data.test_set import Cases, TestSet
from cxrgate.metrics.figures import Figures
from cxrgate.metrics.fixed_box import FIXED_BOX, with_fixed_box
from cxrgate.metrics.names import LESION_SENSITIVITY
from cxrgate.metrics.shortcuts import FEWEST_PATIENTS
from cxrgate.stats.estimates import Estimate, IntArray, Linearised, NotEstimableError, clustered_se
from cxrgate.stats.roc import auc_interval, linearised_auc

CHANCE = 0.5
# A model this good is taken for one with no skill at most 2.5% of the time, on however few films.
FAIR_AUC = 0.7


class Interval(BaseModel, frozen=True):
    """A figure with its 95% interval, if the films give one."""

    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, figure: Estimate) -> "Interval":
        if math.isnan(figure.low):
            return cls(value=figure.value)
        return cls(value=figure.value, low=figure.low, high=figure.high)

    def __format__(self, style: str) -> str:
        """Write each number in the same style.

        >>> f"{Interval(value=0.5, low=0.25, high=0.75):.0%}"
        '50% (25% to 75%)'
        """
        ends = "" if self.low is None else f" ({self.low:{style}} to {self.high:{style}})"
        return f"{self.value:{style}}{ends}"


class Leaning(BaseModel, frozen=True):
    """The share of one finding's class gap that is owed to something besides the disease."""

    finding: str
    share: Interval
    column: str | None = None
    """None for what a transplant moves."""
    blocks: bool
    """Whether the shortcut gate would refuse this much."""


class ValidationFigures(Record):
    """One model's figures on development films. A figure that those cannot give is None."""

    format_version: Literal[1] = 1
    bundle: str
    patients: int = 0
    auc: Interval | None = None
    """This and the two sensitivities are means over the findings."""
    lesion_sensitivity: float | None = None
    fixed_box_sensitivity: float | None = None
    has_no_skill: bool = False
    is_constant: bool = False
    transplant: Leaning | None = None
    """Of the finding with the greatest lower bound, as is `confounder`."""
    confounder: Leaning | None = None
    left_out: dict[str, Interval] = Field(default_factory=dict)
    """By internal hospital, the mean AUC there of the same recipe, trained without it."""


def mean_auc(test_set: TestSet, model: str) -> Estimate:
    """Average the AUC over the findings that have one. A patient is one cluster across them."""
    mean = _linearised(test_set, model, np.zeros(len(test_set.images), np.intp))
    if math.isnan(se := _standard_error(mean, test_set)):
        return Estimate(mean.value, se, se, se)
    counts = [cases.labelled.counts() for cases in _with_both_classes(test_set)]
    patients = (max(own[kind] for own in counts) for kind in ("patients_pos", "patients_neg"))
    return auc_interval(mean.value, se, *patients)


def mean_auc_lead(test_set: TestSet, model: str, rival: str, strata: IntArray) -> Estimate:
    """Subtract a rival's mean AUC, comparing each film only with those of its own stratum."""
    lead = _linearised(test_set, model, strata) - _linearised(test_set, rival, strata)
    return Estimate.symmetric(lead.value, _standard_error(lead, test_set))


def mean_lesion_sensitivity(test_set: TestSet, model: str) -> tuple[float | None, float | None]:
    """Give the model's, and that of a fixed box that reads nothing."""
    found: dict[str, list[float]] = {model: [], FIXED_BOX: []}
    for cases in test_set.labelled:
        cases = with_fixed_box(cases, test_set.images, test_set.iou)
        for name in filter(cases.marks.__contains__, found) if model in cases.marks else ():
            with suppress(NotEstimableError):
                found[name].append(Figures(cases, name).estimate(LESION_SENSITIVITY).value)
    own, fixed = (fmean(values) if values else None for values in found.values())
    return own, fixed


def has_enough_patients(test_set: TestSet) -> bool:
    counts = (cases.labelled.counts() for cases in test_set.labelled)
    return any(min(own["patients_pos"], own["patients_neg"]) >= FEWEST_PATIENTS for own in counts)


def is_constant(test_set: TestSet, model: str) -> bool:
    return not any(np.ptp(cases.scores[model]) for cases in test_set.labelled)


def shows_no_skill(test_set: TestSet, model: str) -> bool:
    """Tell whether the films show that a model has learned nothing. Too few films never do.

    They must rule out a mean AUC of `FAIR_AUC`, with no finding that reaches it or beats chance.
    """
    if not has_enough_patients(test_set):
        return False
    aucs = [Figures(cases, model).auc_against_chance() for cases in _with_both_classes(test_set)]
    if any(auc.low > CHANCE or auc.value >= FAIR_AUC for auc in aucs):
        return False
    return is_constant(test_set, model) or mean_auc(test_set, model).high < FAIR_AUC


def _with_both_classes(test_set: TestSet) -> list[Cases]:
    return [cases for cases in test_set.labelled if cases.labelled.has_both_classes]


def _linearised(test_set: TestSet, model: str, strata: IntArray) -> Linearised:
    """Give the mean AUC, with an influence for each row of the images table.

    Within a finding, a stratum counts for its pairs over its films (van Elteren 1960).
    """
    values, influence = [], np.zeros(len(strata))
    for cases in test_set.labelled:
        parts = [cases.filter(strata == stratum) for stratum in np.unique(strata)]
        parts = [part for part in parts if part.labelled.has_both_classes]
        sizes = np.array([len(part.labelled.rows) * part.labelled.labels.var() for part in parts])
        value = 0.0
        for part, share in zip(parts, sizes / sizes.sum(), strict=True):
            sample = part.labelled
            auc = linearised_auc(sample.labels, part.scores[model], sample.weights)
            value += share * auc.value
            influence[sample.rows] += share * auc.influence
        values += [value] if parts else []
    if not values:
        raise NotEstimableError("no finding has both positive and negative films")
    return Linearised(fmean(values), influence / len(values))


def _standard_error(figure: Linearised, test_set: TestSet) -> float:
    rows = np.unique(np.concatenate([cases.labelled.rows for cases in test_set.labelled]))
    patients = pd.factorize(test_set.images["patient_id"])[0]
    return clustered_se(figure.influence[rows], patients[rows])
