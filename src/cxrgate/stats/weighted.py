"""Figures from a sample in which each film stands for a known number of the hospital's films.

A standard error is that of Taylor linearisation with patients drawn with replacement, as in R's
`survey` with `svydesign(ids = ~patient, weights = ~weight)`. It takes no credit for strata, nor for
a finite hospital: a verdict is about the patients to come.

Such an error knows only the positives that were read. Where one film stands for a hundred, a
sample often holds none of the positives that both the reports and the model missed, and its
interval is then narrow and too high. `allowing_for_unseen` widens it.
"""

import math
from dataclasses import replace

import numpy as np

from cxrgate.stats.estimates import (
    NEGLIGIBLE,
    TAIL,
    BoolArray,
    Estimate,
    FloatArray,
    IntArray,
    Linearised,
    clustered_se,
    no_surer_than,
    wilson,
)
from cxrgate.stats.proportions import proportion
from cxrgate.stats.roc import (
    WIDEST_MARGIN,
    auc_interval,
    linearised_auc,
    logit_interval,
    require_both_classes,
)

MOST_UNSEEN = 0.2
"""The largest share of the positives that a bound supposes to have escaped the sample.

A few hundred reads cannot rule out more for a rare finding, so this is an assumption. It was chosen
on simulated binormal scores, and docs/results.md shows where it holds on real ones.
"""


def are_equal(weights: FloatArray) -> bool:
    return not len(weights) or bool(np.ptp(weights) <= NEGLIGIBLE * weights.max())


def effective_patients(weights: FloatArray, patients: IntArray) -> float:
    """Count the equally weighted patients who would give as much precision (Kish 1965).

    >>> round(effective_patients(np.array([1.0, 1, 1, 9]), np.arange(4)), 2)
    1.71
    """
    films = np.bincount(patients)
    each = np.bincount(patients, weights)[films > 0] / films[films > 0]
    return float(each.sum() ** 2 / np.square(each).sum()) if len(each) else 0


def weighted_auc(
    labels: BoolArray,
    scores: FloatArray,
    weights: FloatArray,
    patients: IntArray,
    *,
    tail: float = TAIL,
) -> Estimate:
    """Bound an AUC. The model is taken to be blind to unseen positives, and to rank them by lot."""
    auc = linearised_auc(labels, scores, weights)
    seen = ranking_interval(auc, labels, weights, patients, tail=tail)
    if math.isnan(seen.se):
        return seen
    allowed = allowing_for_unseen(seen, unseen_share(labels, weights, tail=tail), least=0.5, most=1)
    # Nor is it ever surer than as many equally weighted patients would make it.
    counts = (effective_patients(weights[own], patients[own]) for own in (labels, ~labels))
    plain = auc_interval(seen.value, seen.se, *counts, tail=tail)
    return replace(allowed, low=max(0.0, min(allowed.low, plain.low)), high=min(1.0, allowed.high))


def ranking_interval(
    figure: Linearised,
    labels: BoolArray,
    weights: FloatArray,
    patients: IntArray,
    *,
    tail: float = TAIL,
) -> Estimate:
    """Bound an AUC or an average precision on the logit scale, on effective patients."""
    if min(len(np.unique(patients[own])) for own in (labels, ~labels)) < 2:
        return Estimate(figure.value, math.nan, math.nan, math.nan)
    pairs = min(effective_patients(weights[own], patients[own]) for own in (labels, ~labels))
    se = clustered_se(figure.influence, patients)
    interval = logit_interval(figure.value, se, pairs=pairs, tail=tail, widest=WIDEST_MARGIN)
    return no_surer_than(tail ** (1 / pairs), interval)


def share_interval(
    share: Linearised,
    among: BoolArray,
    weights: FloatArray,
    patients: IntArray,
    *,
    tail: float = TAIL,
) -> Estimate:
    """Give Wilson's interval on the count that would have this variance (Korn and Graubard 1998).

    `among` marks the films that the share is of. The count never exceeds their number.
    """
    value, se = min(1.0, share.value), clustered_se(share.influence, patients)
    people = effective_patients(weights[among], patients[among])
    spread = value * (1 - value)
    count = min(spread / se**2, int(among.sum())) if min(se, spread) >= NEGLIGIBLE else people
    interval = no_surer_than(wilson(1, people, tail=tail).low, wilson(value, count, tail=tail))
    return replace(interval, se=se)


def weighted_share(
    outcomes: BoolArray, weights: FloatArray, patients: IntArray, *, tail: float = TAIL
) -> Estimate:
    """Estimate the share of the hospital's films that have some outcome."""
    if are_equal(weights):
        return proportion(outcomes, patients=patients, tail=tail)
    everyone = np.ones(len(outcomes), dtype=bool)
    share = Linearised.mean(outcomes, weights)
    return share_interval(share, everyone, weights, patients, tail=tail)


def unseen_share(labels: BoolArray, weights: FloatArray, *, tail: float = TAIL) -> float:
    """Give the share of the hospital's positives that may lie where the sample is thinnest.

    Reading none is still plausible there when -ln(tail) were due: the rule of three (Hanley and
    Lippman-Hand 1983). An interval already allows for that many of the usual positive's weight, so
    only the excess counts, and equal weights give 0.
    """
    if labels.all() or not labels.any():
        return 0
    found = weights[labels]
    unseen = -math.log(tail) * max(0.0, weights[~labels].max() - found.mean())
    return min(MOST_UNSEEN, float(unseen / (unseen + found.sum())))


def allowing_for_unseen(figure: Estimate, share: float, *, least: float, most: float) -> Estimate:
    """Widen an interval for a share of unseen positives, whose own figure lies within a range.

    The two doubts are added in quadrature, as in Newcombe's (1998) method.

    >>> round(allowing_for_unseen(Estimate(0.8, 0.06, 0.68, 0.9), 0.2, least=0, most=1).low, 2)
    0.6
    """
    value = figure.value
    low = value - math.hypot(value - figure.low, share * max(0.0, value - least))
    high = value + math.hypot(figure.high - value, share * max(0.0, most - value))
    return replace(figure, low=low, high=high)


def at_prevalence(labels: BoolArray, weights: FloatArray, prevalence: float) -> FloatArray:
    """Scale each class's weights, so that the positives have this share of them all."""
    require_both_classes(labels)
    positive, negative = weights[labels].sum(), weights[~labels].sum()
    return weights * np.where(labels, prevalence / positive, (1 - prevalence) / negative)


def with_classes_fixed(figure: Linearised, labels: BoolArray, weights: FloatArray) -> Linearised:
    """Take out the part of the error that comes from the prevalence, since that was stated."""
    classes = labels.astype(np.intp)
    means = np.bincount(classes, figure.influence) / np.bincount(classes, weights)
    return Linearised(figure.value, figure.influence - weights * means[classes])
