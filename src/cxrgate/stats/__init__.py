"""Statistics for reader studies, as pure functions on arrays. Intervals are two-sided 95%.

An array may be a list, a tuple or a Series, and is read by position, whatever its index. Labels are
1 and 0 or booleans, scores are finite, and patient ids are numbers or text. Anything else raises
`InvalidArgumentError`. A figure that the data cannot give raises `NotEstimableError`.
"""

from cxrgate.stats.anova import Anova, dbm, paired_jackknife, readers_minus_standalone
from cxrgate.stats.arguments import InvalidArgumentError
from cxrgate.stats.calibration import (
    brier,
    calibration_curve,
    calibration_intercept,
    calibration_slope,
)
from cxrgate.stats.estimates import Difference, Estimate, NotEstimableError
from cxrgate.stats.froc import froc_curve, sensitivity_at
from cxrgate.stats.jafroc import Jackknife, afroc
from cxrgate.stats.marks import Marks, match_marks
from cxrgate.stats.multiplicity import holm
from cxrgate.stats.planning import positives_for_floor, positives_for_margin
from cxrgate.stats.precision import average_precision
from cxrgate.stats.proportions import clopper_pearson, mcnemar, proportion
from cxrgate.stats.roc import (
    delong,
    paired_delong,
    roc_curve,
    sensitivity_at_specificity,
    unpaired_delong,
)
from cxrgate.stats.thresholds import threshold_for_sensitivity, youden_threshold

__all__ = [
    "Anova",
    "Difference",
    "Estimate",
    "InvalidArgumentError",
    "Jackknife",
    "Marks",
    "NotEstimableError",
    "afroc",
    "average_precision",
    "brier",
    "calibration_curve",
    "calibration_intercept",
    "calibration_slope",
    "clopper_pearson",
    "dbm",
    "delong",
    "froc_curve",
    "holm",
    "match_marks",
    "mcnemar",
    "paired_delong",
    "paired_jackknife",
    "positives_for_floor",
    "positives_for_margin",
    "proportion",
    "readers_minus_standalone",
    "roc_curve",
    "sensitivity_at",
    "sensitivity_at_specificity",
    "threshold_for_sensitivity",
    "unpaired_delong",
    "youden_threshold",
]
