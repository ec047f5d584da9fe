"""Anchors: general ones, or in the sizes and shapes of a cohort's own boxes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat

from cxrgate.config.section import Section
from cxrgate.errors import InputError
from cxrgate.io.tables import Cohort


class AnchorLevel(Section):
    """The anchors of one pyramid level: each side, as a share of the film, at each aspect."""

    sides: tuple[PositiveFloat, PositiveFloat]
    aspects: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.5, 1, 2)


type Anchors = tuple[AnchorLevel, AnchorLevel, AnchorLevel, AnchorLevel]

# From a nodule to a heart.
GENERAL_ANCHORS = tuple(
    AnchorLevel(sides=(side, side * math.sqrt(2))) for side in (0.06, 0.12, 0.24, 0.45)
)


def fit_anchors(training: Cohort, findings: Sequence[str]) -> tuple[AnchorLevel, ...]:
    boxes = training.boxes[training.boxes["finding"].isin(findings)]
    boxes = boxes.merge(training.images[["image_id", "width", "height"]])
    if len(boxes) < len(GENERAL_ANCHORS):
        raise InputError(
            f"The train split has {len(boxes)} boxes, too few to fit anchors to.\n"
            "Remove recipe.fit_anchors, or give more boxes."
        )
    widths = ((boxes["x_max"] - boxes["x_min"]) / boxes["width"]).to_numpy()
    heights = ((boxes["y_max"] - boxes["y_min"]) / boxes["height"]).to_numpy()
    sides, aspects = np.sqrt(widths * heights), heights / widths
    return tuple(
        AnchorLevel.model_validate(
            {"sides": _typical(sides[level], 2), "aspects": _typical(aspects[level], 3)}
        )
        for level in np.array_split(np.argsort(sides), len(GENERAL_ANCHORS))
    )


def _typical(values: NDArray[np.float64], count: int) -> list[float]:
    """Take the medians of `count` equal parts."""
    return [float(f"{one:.3g}") for one in np.quantile(values, (np.arange(count) + 0.5) / count)]
