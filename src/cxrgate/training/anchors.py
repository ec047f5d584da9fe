"""Anchors in the sizes and shapes of a cohort's own boxes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cxrgate.config.models import GENERAL_ANCHORS, AnchorLevel, ModelConfig
from cxrgate.errors import InputError
from cxrgate.io.tables import Cohort


def with_fitted_anchors(
    config: ModelConfig, development: Cohort, findings: Sequence[str]
) -> ModelConfig:
    """Settle the anchors, if the recipe asks for it, so that they travel with the weights."""
    if not config.recipe.fit_anchors:
        return config
    training = development.in_splits("train")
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
    anchors = tuple(
        AnchorLevel.model_validate(
            {"sides": _typical(sides[level], 2), "aspects": _typical(aspects[level], 3)}
        )
        for level in np.array_split(np.argsort(sides), len(GENERAL_ANCHORS))
    )
    recipe = config.recipe.model_copy(update={"fit_anchors": False})
    return config.model_copy(update={"anchors": anchors, "recipe": recipe})


def _typical(values: NDArray[np.float64], count: int) -> list[float]:
    """Take the medians of `count` equal parts."""
    return [float(f"{one:.3g}") for one in np.quantile(values, (np.arange(count) + 0.5) / count)]
