"""Grad-CAM (Selvaraju et al. 2017), and the boxes that Luo et al. draw from it."""

from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from cxrgate.models.network import Detections
from cxrgate.stats.estimates import FloatArray, IntArray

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
