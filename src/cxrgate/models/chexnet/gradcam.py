"""Grad-CAM (Selvaraju et al. 2017), its boxes, and the cut at which they are drawn."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from cxrgate.data.cohort import Cohort
from cxrgate.data.tables import CORNERS
from cxrgate.models.chexnet.settings import PAPERS_CUT
from cxrgate.models.network import Detections
from cxrgate.stats.estimates import FloatArray, IntArray
from cxrgate.stats.geometry import paired_iou

# Neighbours within a map. Those in the next map of the stack are none.
NEIGHBOURS = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])


def grad_cam(features: Tensor, head_weights: Tensor) -> Tensor:
    """Return a map in [0, 1] per film and finding, at the resolution of `features`.

    Behind average pooling, a logit's gradient is the linear head's weight at every position, so
    no backward pass is needed.
    """
    maps = torch.einsum("nchw,fc->nfhw", features, head_weights).relu()
    return maps / maps.amax(dim=(2, 3), keepdim=True).clamp(min=torch.finfo(maps.dtype).tiny)


def boxes_from_maps(
    maps: Tensor, probabilities: Tensor, size: int, cuts: ArrayLike
) -> list[Detections]:
    """Box each hot region of each film's maps, scored as the probability times its peak.

    `cuts` is one share of a map's peak, or one for each finding.
    """
    films, findings = probabilities.shape
    each_cut = np.broadcast_to(cuts, (films, findings)).flatten()
    owners, boxes, peaks = hot_regions(maps.detach().flatten(0, 1).cpu().numpy(), size, each_cut)
    scores = probabilities.detach().flatten().cpu().numpy()[owners] * peaks
    counts = np.bincount(owners // findings, minlength=films).tolist()
    columns = boxes.astype(np.float32), owners % findings, scores
    return list(map(Detections, *(torch.from_numpy(column).split(counts) for column in columns)))


def hot_regions(
    maps: NDArray[np.float32], size: int, cuts: FloatArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Find the connected regions at or above each map's cut, once it is enlarged to `size`.

    Return each region's map, its corners in pixels, and its peak as a share of its map's.

    An enlarged row is straight between the centres of the map's cells. So only the columns beside
    those centres are computed, and where a row crosses the cut follows from them.
    """
    (down, _), (across, columns) = (_enlargement(cells, size) for cells in maps.shape[1:])
    heat = down @ (maps @ across[columns].T)
    heat /= heat.max(axis=(1, 2), keepdims=True).clip(min=np.finfo(heat.dtype).tiny)
    hot = heat >= cuts.astype(heat.dtype)[:, None, None]
    regions, count = ndimage.label(hot, NEIGHBOURS)

    # A run is a stretch of hot pixels in one row.
    starts, ends = hot.copy(), hot.copy()
    starts[..., 1:] &= ~hot[..., :-1]
    ends[..., :-1] &= ~hot[..., 1:]
    first, last = np.flatnonzero(starts), np.flatnonzero(ends)
    owner, row = np.divmod(first // len(columns), size)

    def last_hot_pixel(places: IntArray, direction: int) -> IntArray:
        own = places % len(columns)
        beyond = (own + direction).clip(0, len(columns) - 1)
        inside, outside = heat.take(places), heat.take(places + beyond - own)
        share = ((inside - cuts[owner]) / (inside - outside).clip(min=1e-9)).clip(0, 1 - 1e-9)
        return columns[own] + (share * (columns[beyond] - columns[own])).astype(np.intp)

    region = regions.take(first) - 1
    boxes = np.tile([size, size, 0, 0], (count, 1))
    np.minimum.at(boxes[:, 0], region, last_hot_pixel(first, -1))
    np.minimum.at(boxes[:, 1], region, row)
    np.maximum.at(boxes[:, 2], region, last_hot_pixel(last, 1) + 1)
    np.maximum.at(boxes[:, 3], region, row + 1)
    owners, peaks = np.zeros(count, np.intp), np.zeros(count, heat.dtype)
    owners[region] = owner
    np.maximum.at(peaks, region, np.maximum.reduceat((heat * hot).ravel(), first))
    return owners, boxes, peaks.astype(np.float64)


@cache
def _enlargement(cells: int, size: int) -> tuple[NDArray[np.float32], IntArray]:
    """Give linear interpolation as (pixels, cells) weights, and the pixels at which it bends."""
    weights = functional.interpolate(torch.eye(cells)[None], size, mode="linear")[0].T
    centres = (np.arange(cells) + 0.5) * size / cells - 0.5
    bends = np.unique([0, *np.floor(centres), *np.ceil(centres), size - 1]).clip(0, size - 1)
    return weights.contiguous().numpy(), bends.astype(np.intp)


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
