"""What each figure is called in tables and in code."""

import re
from collections.abc import Sequence

LESION_SENSITIVITY = "sensitivity_at_1fp"
AT_THE_THRESHOLD = ("sensitivity", "specificity", "ppv", "npv")
FREE_RESPONSE = ("wafroc", "wafroc1", "afroc")
POINTING_GAME, FIXED_POINT, POINTING_LEAD = POINTING = (
    "pointing_game",
    "fixed_point",
    "pointing_lead",
)
OF_CALIBRATION = ("brier", "calibration_slope", "calibration_intercept")
OF_THE_MIX = ("ppv", "npv", *OF_CALIBRATION)
"""The figures that a stated prevalence governs."""


def lesion_sensitivity_at(rate: float) -> str:
    """Name the figure for the share of lesions found at so many false marks per film."""
    return f"sensitivity_at_{rate:g}fp"


def false_marks_of(metric: str) -> float | None:
    """Undo `lesion_sensitivity_at`, or give None for any other figure."""
    return float(found[1]) if (found := re.fullmatch(r"sensitivity_at_(.+)fp", metric)) else None


def is_of_marks(metric: str) -> bool:
    return metric in FREE_RESPONSE or false_marks_of(metric) is not None


def is_of_lesions(metric: str) -> bool:
    """Tell whether a figure leaves out the positive films that have no box."""
    return metric in POINTING or is_of_marks(metric)


def all_metrics(false_marks: Sequence[float] = (1,)) -> list[str]:
    """List the figures in the order of the tables."""
    of_marks = [*FREE_RESPONSE, *map(lesion_sensitivity_at, false_marks)]
    return ["auc", "average_precision", *AT_THE_THRESHOLD, *OF_CALIBRATION, *of_marks, *POINTING]
