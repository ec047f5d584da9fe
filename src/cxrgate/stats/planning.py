"""How many positive patients a study needs, for scores that are binormal with equal variances."""

import math

from scipy import special

from cxrgate.stats.estimates import NotEstimableError, Z


def positives_for_floor(
    auc: float, floor: float, *, negatives_per_positive: float = 1, power: float = 0.8
) -> int:
    """Count the positives with which a model of this true AUC clears the external-AUC gate."""
    if not 0 < floor < auc < 1:
        raise NotEstimableError("the AUC must lie between the floor and 1")
    variance = _unit_variance(auc, negatives_per_positive) / (auc * (1 - auc)) ** 2
    return _positives(variance, special.logit(auc) - special.logit(floor), power)


def positives_for_margin(
    auc: float,
    margin: float,
    *,
    correlation: float = 0.5,
    negatives_per_positive: float = 1,
    power: float = 0.8,
) -> int:
    """Count the positives that show one of two equally good models to be non-inferior.

    `correlation` is between the two models' AUC estimates on the same films.
    """
    if not (0 < auc < 1 and margin > 0 and -1 <= correlation < 1):
        raise NotEstimableError("the AUC and correlation must be below 1, and the margin above 0")
    variance = 2 * (1 - correlation) * _unit_variance(auc, negatives_per_positive)
    return _positives(variance, margin, power)


def _unit_variance(auc: float, negatives_per_positive: float) -> float:
    """Give the AUC's variance times the number of positives."""
    if not 0 < negatives_per_positive < math.inf:
        raise NotEstimableError("an AUC needs negatives")
    # The chance that one film outranks two others: a bivariate normal with correlation one half.
    outranks_two = auc - 2 * special.owens_t(special.ndtri(auc), 1 / math.sqrt(3))
    return (outranks_two - auc**2) * (1 + 1 / negatives_per_positive)


def _positives(unit_variance: float, distance: float, power: float) -> int:
    if not 0.5 <= power < 1:
        raise NotEstimableError("the power must be at least 0.5 and below 1")
    return max(2, math.ceil(unit_variance * ((Z + special.ndtri(power)) / distance) ** 2))
