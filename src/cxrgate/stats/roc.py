"""The area under the ROC curve, with variances by film or by patient."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cxrgate.stats.arguments import (
    InvalidArgumentError,
    as_count,
    as_labelled_scores,
    as_labels,
    as_patients,
    as_scores,
    require_instances,
    require_same_length,
    require_share,
)
from cxrgate.stats.estimates import (
    NEGLIGIBLE,
    TAIL,
    BoolArray,
    Difference,
    Estimate,
    FloatArray,
    IntArray,
    Linearised,
    NotEstimableError,
    no_surer_than,
    weight_below,
    wins_over,
    z_of,
)

# Where one patient causes most of the errors, mending the others widens the margin in logits. From
# a margin of 1, that would lower the bound by more than the better AUC raises it.
WIDEST_MARGIN = 0.9
# Where one class is rare, the variance rests on its few worst-ranked patients, and a lucky sample
# has none. So the lower bound allows for this much of one. It was fixed on simulated scores.
UNSEEN_ERROR = 1 / 3


def delong(labels: ArrayLike, scores: ArrayLike, *, patients: ArrayLike | None = None) -> Estimate:
    """Estimate the AUC (DeLong et al. 1988), by film or by patient (Obuchowski 1997).

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        scores: Each film's score. Higher means more likely positive.
        patients: Each film's patient id, by which the variance is clustered.

    Returns:
        The AUC, with ties as half, and a normal interval cut to [0, 1].

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: There are no positive films, or no negative ones.

    Examples:
        >>> delong([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], patients=["a", "b", "c", "d"]).value
        0.75
    """
    labels, scores, patients = as_labelled_scores(labels, scores, patients)
    auc = Estimate.symmetric(*_mean_and_se(labels, _placements(labels, scores), patients))
    return auc.clipped()


def paired_delong(
    labels: ArrayLike, first: ArrayLike, second: ArrayLike, *, patients: ArrayLike | None = None
) -> Difference:
    """Compare two AUCs measured on the same films (DeLong et al. 1988).

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        first: One model's score for each film.
        second: The other model's.
        patients: Each film's patient id, by which the variance is clustered.

    Returns:
        The first AUC minus the second, with a z test.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: There are no positive films, or no negative ones.

    Examples:
        >>> gap = paired_delong([0, 0, 1, 1], [0.1, 0.2, 0.7, 0.8], [0.1, 0.4, 0.35, 0.8])
        >>> gap.value, round(gap.p_value, 2)
        (0.25, 0.48)
    """
    labels = as_labels("labels", labels)
    first, second = as_scores("first", first), as_scores("second", second)
    require_same_length("film", labels=labels, first=first, second=second)
    patients = as_patients(patients, len(labels), "labels")
    gains = _placements(labels, first) - _placements(labels, second)
    return Difference.tested(*_mean_and_se(labels, gains, patients))


def unpaired_delong(first: Estimate, second: Estimate, *, sizes: tuple[int, int]) -> Difference:
    """Compare AUCs from separate samples (DeLong et al. 1988).

    Args:
        first: One sample's AUC, from `delong`.
        second: The other sample's.
        sizes: Each sample's number of films, or of patients if its variance was clustered.

    Returns:
        The first AUC minus the second, with a t test on Welch's degrees of freedom.

    Raises:
        InvalidArgumentError: An AUC is not an `Estimate`, or `sizes` is not two counts.

    Examples:
        >>> inside, outside = Estimate.symmetric(0.9, se=0.03), Estimate.symmetric(0.8, se=0.04)
        >>> round(unpaired_delong(inside, outside, sizes=(200, 150)).p_value, 3)
        0.046
    """
    require_instances(Estimate, "delong", first=first, second=second)
    if np.asarray(sizes, dtype=object).shape != (2,):
        raise InvalidArgumentError(f"sizes is {sizes}.\nGive two counts, one for each sample.")
    counts = [as_count(f"sizes, position {n},", size, least=1) for n, size in enumerate(sizes)]
    variances = np.array([first.se, second.se]) ** 2
    se = math.sqrt(variances.sum())
    if not se >= NEGLIGIBLE:
        return Difference.tested(first.value - second.value, se)
    df = variances.sum() ** 2 / (variances**2 / (np.array(counts) - 1)).sum()
    return Difference.tested(first.value - second.value, se, df=df)


def logit_interval(
    auc: float, se: float, *, pairs: float, tail: float = TAIL, widest: float = math.inf
) -> Estimate:
    """Bound an AUC on the logit scale, which keeps its error rate near 1 where Wald's doesn't.

    Perfect separation has no variance. It is bounded as if `pairs` independent positive-negative
    pairs, as many as the smaller class has patients, had all come out right (Clopper and Pearson).
    Past `widest`, the margin in logits grows only as its logarithm.
    """
    if se < NEGLIGIBLE:
        slack = 1 - tail ** (1 / pairs)
        return Estimate(auc, 0, max(0.0, auc - slack), min(1.0, auc + slack))
    margin = z_of(tail) * se / (auc * (1 - auc))
    if margin > widest:
        margin = widest + math.log1p(margin - widest)
    low, high = special.expit(special.logit(auc) + np.array([-margin, margin]))
    return Estimate(auc, se, float(low), float(high))


def bounded_auc(
    labels: BoolArray, scores: FloatArray, patients: IntArray, *, tail: float = TAIL
) -> Estimate:
    """Do as `delong` does, with the interval that the gates use: better scores never lower it."""
    auc = delong(labels, scores, patients=patients)
    if math.isnan(auc.se):
        return auc
    counts = (len(np.unique(patients[members])) for members in (labels, ~labels))
    return auc_interval(auc.value, auc.se, *counts, tail=tail)


def auc_interval(auc: float, se: float, *patients: float, tail: float = TAIL) -> Estimate:
    """Give the interval of `bounded_auc`, from the number of patients in each class."""
    few, many = sorted(patients)
    bounded = partial(logit_interval, auc, pairs=few, tail=tail, widest=WIDEST_MARGIN)
    interval = bounded(se)
    if interval.se:
        unseen = UNSEEN_ERROR * (auc * (1 / few - 1 / many)) ** 2
        interval = replace(interval, low=bounded(math.sqrt(se**2 + unseen)).low)
    return no_surer_than(tail ** (1 / few), interval)


def linearised_auc(labels: BoolArray, scores: FloatArray, weights: FloatArray) -> Linearised:
    """Weigh each pair of a positive and a negative film by the product of their weights."""
    require_both_classes(labels)
    rank = np.unique(scores, return_inverse=True)[1]

    def share_below(members: BoolArray) -> FloatArray:
        at = np.bincount(rank, weights * members)
        return ((at.cumsum() - at / 2) / at.sum())[rank]

    of_positives = Linearised.mean(share_below(~labels), weights * labels)
    of_negatives = Linearised.mean(1 - share_below(labels), weights * ~labels)
    value = min(1.0, of_positives.value)
    return Linearised(value, of_positives.influence + of_negatives.influence)


def stratified_auc(
    labels: BoolArray,
    scores: FloatArray,
    strata: IntArray,
    patients: IntArray,
    weights: FloatArray,
    *,
    tail: float = TAIL,
) -> Estimate:
    """Average the AUCs within strata (van Elteren 1960), with the variance under chance."""
    aucs, precisions = [], []
    order = np.argsort(strata, kind="stable")
    for films in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        if labels[films].any() and not labels[films].all():
            aucs.append(linearised_auc(labels[films], scores[films], weights[films]).value)
            precisions.append(
                1 / _variance_under_chance(labels[films], patients[films], weights[films])
            )
    if not aucs:
        raise NotEstimableError("no group has both positive and negative films")
    value = float(np.average(aucs, weights=precisions))
    return Estimate.symmetric(value, 1 / math.sqrt(sum(precisions)), tail=tail)


def _variance_under_chance(labels: BoolArray, patients: IntArray, weights: FloatArray) -> float:
    """Give Mann and Whitney's (1947), on Kish's (1965) effective number of patients a class."""
    films_each = (np.bincount(patients[own], weights[own]) for own in (labels, ~labels))
    ill, well = (films.sum() ** 2 / np.square(films).sum() for films in films_each)
    return float((ill + well + 1) / (12 * ill * well))


def auc_against_chance(
    labels: BoolArray, scores: FloatArray, patients: IntArray, *, tail: float = TAIL
) -> Estimate:
    """Bound an AUC for a comparison with 0.5 alone. Under chance its variance is known."""
    auc = bounded_auc(labels, scores, patients, tail=tail)
    margin = z_of(tail) * math.sqrt(_variance_under_chance(labels, patients, np.ones(len(labels))))
    return replace(auc, low=float(np.maximum(auc.low, auc.value - margin)))


def bounded_difference(first: Estimate, second: Estimate, *, correlation: float = 0) -> Estimate:
    """Subtract two figures, keeping their intervals' skew (Newcombe 1998)."""

    def combined(one: float, other: float) -> float:
        return math.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))

    value = first.value - second.value
    if math.isnan(first.se + second.se):
        return Estimate(value, math.nan, math.nan, math.nan)
    return Estimate(
        value,
        combined(first.se, second.se),
        value - combined(first.value - first.low, second.high - second.value),
        value + combined(first.high - first.value, second.value - second.low),
    )


def roc_curve(labels: ArrayLike, scores: ArrayLike) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Trace the ROC curve. A film is called positive at or above a threshold.

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        scores: Each film's score. Higher means more likely positive.

    Returns:
        Falling thresholds, from infinity, their false-positive rates and their true-positive rates.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: There are no positive films, or no negative ones.

    Examples:
        >>> [axis.tolist() for axis in roc_curve([0, 1, 1], [0.2, 0.2, 0.9])]
        [[inf, 0.9, 0.2], [0.0, 0.0, 1.0], [0.0, 0.5, 1.0]]
    """
    labels, scores, _ = as_labelled_scores(labels, scores)
    return weighted_roc_curve(labels, scores, np.ones(len(labels)))


def weighted_roc_curve(
    labels: BoolArray, scores: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    require_both_classes(labels)
    thresholds = np.append(np.unique(scores), np.inf)[::-1]
    missed = (weight_below(thresholds, scores[own], weights[own]) for own in (~labels, labels))
    false_rate, true_rate = (1 - below / below[0] for below in missed)
    return thresholds, false_rate, true_rate


def sensitivity_at_specificity(labels: ArrayLike, scores: ArrayLike, specificity: float) -> float:
    """Read the ROC curve at a specificity, such as a radiologist's.

    Args:
        labels: 1 for each positive film, and 0 for each negative.
        scores: Each film's score. Higher means more likely positive.
        specificity: Where to read the curve, from 0 to 1.

    Returns:
        The sensitivity: the top of a vertical step, and otherwise linear between points.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.
        NotEstimableError: There are no positive films, or no negative ones.

    Examples:
        >>> sensitivity_at_specificity([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], 0.9)
        0.5
    """
    require_share("specificity", specificity)
    return read_roc_curve(*roc_curve(labels, scores)[1:], specificity)


def read_roc_curve(false_rate: FloatArray, true_rate: FloatArray, specificity: float) -> float:
    on_a_point = np.abs(false_rate - (1 - specificity)) < NEGLIGIBLE
    if on_a_point.any():
        return float(true_rate[on_a_point].max())
    return float(np.interp(1 - specificity, false_rate, true_rate))


def require_both_classes(labels: BoolArray) -> None:
    if not labels.any():
        raise NotEstimableError("no positive films")
    if labels.all():
        raise NotEstimableError("no negative films")


def _placements(labels: BoolArray, scores: FloatArray) -> FloatArray:
    """Give each film the share of the other class against which it is ranked correctly."""
    require_both_classes(labels)
    positives, negatives = scores[labels], scores[~labels]
    placements = np.empty(len(labels))
    placements[labels] = wins_over(positives, negatives) / len(negatives)
    placements[~labels] = 1 - wins_over(negatives, positives) / len(positives)
    return placements


def _mean_and_se(
    labels: BoolArray, placements: FloatArray, patients: IntArray | None
) -> tuple[float, float]:
    """Apply Obuchowski's variance, which is DeLong's when every film is its own patient."""
    mean = float(placements[labels].mean())
    if patients is None:
        patients = np.arange(len(labels))
    slots = patients.max() + 1

    variance, totals = 0.0, []
    for members in (labels, ~labels):
        count = np.count_nonzero(np.bincount(patients[members]))
        if count < 2:
            return mean, math.nan
        totals.append(np.bincount(patients[members], placements[members] - mean, slots))
        totals[-1] /= members.sum()
        variance += count / (count - 1) * np.square(totals[-1]).sum()
    everyone = np.count_nonzero(np.bincount(patients))
    variance += 2 * everyone / (everyone - 1) * (totals[0] * totals[1]).sum()
    return mean, math.sqrt(max(variance, 0))
