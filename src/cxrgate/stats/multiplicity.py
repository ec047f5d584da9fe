"""Corrections for making several tests at once."""

import numpy as np

from cxrgate.stats.estimates import FloatArray


def holm(p_values: FloatArray) -> FloatArray:
    """Adjust a family of p-values (Holm 1979). A NaN is no test, and stays NaN.

    >>> holm(np.array([0.04, 0.01, np.nan, 0.03])).tolist()
    [0.06, 0.03, nan, 0.06]
    """
    tests = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:tests]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(tests, 0, -1)).clip(max=1)
    return adjusted
