"""Meta-analysis of AUCs from several hospitals."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from cxrgate.stats.estimates import NEGLIGIBLE, TAIL, Estimate, NotEstimableError, z_of


def random_effects_auc(
    aucs: Sequence[Estimate], pairs: Sequence[int], *, tail: float = TAIL
) -> Estimate:
    """Give the AUC at a typical hospital, pooled on the logit scale (DerSimonian and Laird 1986).

    The interval is the wider of theirs, which is too narrow for a few unlike hospitals, and Hartung
    and Knapp's (2001), which is too narrow when a few happen to agree. `pairs` counts the patients
    of each hospital's smaller class.
    """
    if len(aucs) < 2:
        raise NotEstimableError("pooling needs two hospitals or more")
    if any(math.isnan(auc.se) for auc in aucs):
        raise NotEstimableError("a hospital has too few patients for a variance")
    logits, variances = np.transpose(
        [_on_logit_scale(*one) for one in zip(aucs, pairs, strict=True)]
    )
    degrees, fixed = len(aucs) - 1, 1 / variances
    spread = fixed @ (logits - np.average(logits, weights=fixed)) ** 2
    between = max(0, spread - degrees) / (fixed.sum() - fixed @ fixed / fixed.sum())

    weights = 1 / (variances + between)
    mean, se = np.average(logits, weights=weights), weights.sum() ** -0.5
    observed = math.sqrt(weights @ (logits - mean) ** 2 / degrees)
    margin = se * max(z_of(tail), special.stdtrit(degrees, 1 - tail) * observed)
    value, low, high = map(float, special.expit([mean, mean - margin, mean + margin]))
    return Estimate(value, se * value * (1 - value), low, high)


def _on_logit_scale(auc: Estimate, pairs: int) -> tuple[float, float]:
    """An AUC of 1 has no logit, so none counts for more than half an error in `pairs` would."""
    edge = 0.5 / (pairs + 1)
    value = min(max(auc.value, edge), 1 - edge)
    if value != auc.value or auc.se < NEGLIGIBLE:
        return special.logit(value), 1 / (pairs * value * (1 - value))
    return special.logit(value), (auc.se / (value * (1 - value))) ** 2
