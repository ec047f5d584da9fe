"""Choose each finding's Grad-CAM cut on validation films, as CheXlocalize does (Saporta 2022)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.imaging.geometry import paired_iou
from cxrgate.io.tables import CORNERS, Cohort
from cxrgate.models.chexnet import PAPERS_CUT
from cxrgate.models.chexnet.gradcam import hot_regions
from cxrgate.stats.estimates import FloatArray

# Nearest the paper's first, so that a tie, as between blank maps, goes to it.
CUTS = sorted((step / 20 for step in range(2, 20)), key=lambda cut: abs(cut - PAPERS_CUT))


def tune_cuts(
    validation: Cohort, heat_maps: NDArray[np.float16], findings: Sequence[str], size: int
) -> list[float]:
    """Take the cut whose boxes overlap the lesions most. A finding with no box keeps the paper's.

    The mean overlap is steadier on a few dozen lesions than the share of them that is hit.
    """
    images, cuts = validation.images, []
    for column, finding in enumerate(findings):
        lesions = validation.boxes[validation.boxes["finding"] == finding]
        if lesions.empty:
            cuts.append(PAPERS_CUT)
            continue
        films = pd.Index(images["image_id"]).get_indexer(pd.Index(lesions["image_id"]))
        extents = images[["width", "height"] * 2].to_numpy(np.float64)[films]
        corners = lesions[CORNERS].to_numpy() / extents * size
        maps = heat_maps[films, column].astype(np.float32)
        cuts.append(CUTS[np.argmax([_mean_overlap(maps, corners, size, cut) for cut in CUTS])])
    return cuts


def _mean_overlap(maps: NDArray[np.float32], lesions: FloatArray, size: int, cut: float) -> float:
    """Average each lesion's overlap with the closest of the boxes from its own map."""
    owners, boxes, _ = hot_regions(maps, size, np.full(len(maps), cut))
    closest = np.zeros(len(lesions))
    np.maximum.at(closest, owners, paired_iou(boxes.astype(np.float64), lesions[owners]))
    return float(closest.mean())
