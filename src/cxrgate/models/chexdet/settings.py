"""CheXDet's settings, its recipe, and its anchors. Importing them needs no torch."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from cxrgate.data.cohort import Cohort
from cxrgate.data.settings import Section
from cxrgate.errors import InputError
from cxrgate.models.recipe import Recipe
from cxrgate.models.settings import NetworkSettings

SAME_BOX_IOU = 0.5


class AnchorLevel(Section):
    """The anchors of one pyramid level: each side, as a share of the film, at each aspect."""

    sides: tuple[PositiveFloat, PositiveFloat]
    """Two shares of the film."""
    aspects: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.5, 1, 2)
    """Heights over widths."""


type Anchors = tuple[AnchorLevel, AnchorLevel, AnchorLevel, AnchorLevel]

# From a nodule to a heart.
GENERAL_ANCHORS = tuple(
    AnchorLevel(sides=(side, side * math.sqrt(2))) for side in (0.06, 0.12, 0.24, 0.45)
)


def fit_anchors(training: Cohort, findings: Sequence[str]) -> tuple[AnchorLevel, ...]:
    """Cut the training boxes into a group per level by size, and take their typical shapes."""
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
    return [
        float(f"{median:.3g}") for median in np.quantile(values, (np.arange(count) + 0.5) / count)
    ]


class CheXDetSettings(NetworkSettings):
    backbone: str
    engine: Literal["detectron2", "torchvision"] = "detectron2"
    """See docs/models.md#engines."""
    pyramid_channels: int = Field(default=64, gt=0, multiple_of=8)
    """The width of its feature pyramid, a BiFPN."""
    pyramid_layers: PositiveInt = 2
    proposals: PositiveInt = 64
    """Regions proposed per film."""
    sampled_regions: int = Field(default=32, ge=2)
    """Regions trained on per film."""
    head_width: PositiveInt = 256
    """The width of its two fully connected layers."""
    anchors: Anchors | None = None
    """Four levels, finest first. By default they span 6% to 64% of the film."""
    sampled_anchors: int = Field(default=64, ge=2)
    """Anchors per film that teach the proposals."""
    anchor_iou: float = Field(default=0.7, gt=0.3, lt=1)
    """The overlap from which an anchor is on a lesion."""
    class_map: bool = False
    """Adds a class map, which scores the film and helps to score its regions."""
    suppression_iou: float = Field(default=SAME_BOX_IOU, gt=0, lt=1)
    """The most that two final boxes of one finding may overlap, before they are voted on."""
    average_flips: bool = False
    """Averages the final boxes with those of the film's mirror image."""
    film_context: bool = False
    """See docs/models.md#mixed-supervision."""


class CheXDetRecipe(Recipe):
    image_label_weight: NonNegativeFloat = 0
    fit_anchors: bool = False
    freeze_stem: bool = False
