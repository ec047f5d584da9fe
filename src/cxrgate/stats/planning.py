"""How many positive patients a study needs, for scores that are binormal with equal variances."""

import math

from scipy import special

from cxrgate.stats.arguments import require_numbers
from cxrgate.stats.estimates import NotEstimableError, Z


def positives_for_floor(
    auc: float, floor: float, *, negatives_per_positive: float = 1, power: float = 0.8
) -> int:
    """Count the positives with which a model clears the external-AUC gate.

    Args:
        auc: The model's true AUC, above `floor` and below 1.
        floor: The AUC that the lower end of the interval must clear.
        negatives_per_positive: The cohort's mix.
        power: The chance of passing, at least 0.5 and below 1.

    Returns:
        The number of positive patients, at least 2.

    Raises:
        InvalidArgumentError: An argument is not a number.
        NotEstimableError: An argument is out of its range, so that no number of patients would do.

    Examples:
        >>> positives_for_floor(0.85, 0.75)
        85
    """
    require_numbers(
        auc=auc, floor=floor, negatives_per_positive=negatives_per_positive, power=power
    )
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

    Args:
        auc: Both models' true AUC, above 0 and below 1.
        margin: The loss of AUC that must be ruled out, above 0.
        correlation: Between the two models' AUC estimates on the same films, below 1.
        negatives_per_positive: The cohort's mix.
        power: The chance of passing, at least 0.5 and below 1.

    Returns:
        The number of positive patients, at least 2.

    Raises:
        InvalidArgumentError: An argument is not a number.
        NotEstimableError: An argument is out of its range, so that no number of patients would do.

    Examples:
        >>> positives_for_margin(0.85, 0.05)
        221
    """
    require_numbers(auc=auc, margin=margin, correlation=correlation)
    require_numbers(negatives_per_positive=negatives_per_positive, power=power)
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
