"""Grad-CAM (Selvaraju et al. 2017), and the boxes that Luo et al. draw from it."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from cxrgate.models.network import Detections

BOX_CUT = 0.6


def grad_cam(features: Tensor, head_weights: Tensor) -> Tensor:
    """Return a map in [0, 1] per film and finding, at the resolution of `features`.

    Behind average pooling, a logit's gradient is the linear head's weight at every position, so
    no backward pass is needed.
    """
    maps = torch.einsum("nchw,fc->nfhw", features, head_weights).relu()
    return maps / maps.amax(dim=(2, 3), keepdim=True).clamp(min=torch.finfo(maps.dtype).tiny)


def boxes_from_maps(maps: Tensor, probabilities: Tensor, size: int) -> Detections:
    """Box each connected hot region of one film's maps, scored as probability times its peak."""
    enlarged = functional.interpolate(maps[None], (size, size), mode="bilinear")[0].cpu().numpy()
    boxes, findings, scores = [], [], []
    for finding, heat in enumerate(enlarged):
        if not heat.any():
            continue
        heat = heat / heat.max()
        regions, _ = ndimage.label(heat >= BOX_CUT, structure=np.ones((3, 3)))
        for number, (rows, columns) in enumerate(ndimage.find_objects(regions), start=1):
            peak = heat[rows, columns][regions[rows, columns] == number].max()
            boxes.append([columns.start, rows.start, columns.stop, rows.stop])
            findings.append(finding)
            scores.append(float(probabilities[finding]) * float(peak))
    return Detections(
        torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4),
        torch.tensor(findings, dtype=torch.int64),
        torch.tensor(scores, dtype=torch.float64),
    )
