"""Corrections for making several tests at once."""

import numpy as np
from numpy.typing import ArrayLike

from cxrgate.stats.arguments import as_p_values
from cxrgate.stats.estimates import FloatArray


def holm(p_values: ArrayLike) -> FloatArray:
    """Adjust a family of p-values (Holm 1979).

    Args:
        p_values: One for each test. A NaN is no test, and is not counted.

    Returns:
        The adjusted p-values in the same order, with NaN where there was one.

    Raises:
        InvalidArgumentError: A p-value is not a number, or lies outside [0, 1].

    Examples:
        >>> holm([0.04, 0.01, np.nan, 0.03]).tolist()
        [0.06, 0.03, nan, 0.06]
    """
    p_values = as_p_values(p_values)
    tests = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:tests]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(tests, 0, -1)).clip(max=1)
    return adjusted
