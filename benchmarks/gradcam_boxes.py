"""Time the drawing of boxes from Grad-CAM's maps: `python -m benchmarks.gradcam_boxes`.

The maps are synthetic: nine of 16 x 16 cells for each film of 512 px, as in the paper.
"""

import time

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from cxrgate.models.chexnet.gradcam import boxes_from_maps
from cxrgate.models.chexnet.settings import PAPERS_CUT
from cxrgate.models.network import Detections

SIZE, CELLS, FINDINGS, FILMS, BATCH = 512, 16, 9, 48, 4


def plain_boxes(maps: Tensor, probabilities: Tensor, size: int, cuts: list[float]) -> Detections:
    """Enlarge each of a film's maps whole, and label every pixel, as the first release did."""
    enlarged = functional.interpolate(maps[None], (size, size), mode="bilinear")[0].numpy()
    boxes, findings, scores = [], [], []
    for finding, heat in enumerate(enlarged):
        if not heat.any():
            continue
        heat = heat / heat.max()
        regions, _ = ndimage.label(heat >= cuts[finding], structure=np.ones((3, 3)))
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


def main() -> None:
    noise = np.random.default_rng(0).standard_normal((FILMS, FINDINGS, CELLS, CELLS), "f")
    maps = torch.from_numpy(ndimage.gaussian_filter(noise, 1.5, axes=(2, 3))).relu()
    scores, cuts = torch.ones(FILMS, FINDINGS, dtype=torch.float64), [PAPERS_CUT] * FINDINGS
    started = time.process_time()
    plain = [plain_boxes(*film, SIZE, cuts) for film in zip(maps, scores, strict=True)]
    between = time.process_time()
    batches = zip(maps.split(BATCH), scores.split(BATCH), strict=True)
    ours = [film for batch in batches for film in boxes_from_maps(*batch, SIZE, cuts)]
    theirs, own = between - started, time.process_time() - between
    sets = [
        {(number, *box) for number, film in enumerate(films) for box in film.boxes.tolist()}
        for films in (plain, ours)
    ]
    print(
        f"{1000 * own / FILMS:.2f} ms of CPU a film: {own / theirs:.3f} of the plain way's "
        f"{1000 * theirs / FILMS:.1f}. {len(sets[0] & sets[1]):,} of its {len(sets[0]):,} boxes "
        "are the same to the pixel."
    )


if __name__ == "__main__":
    main()
