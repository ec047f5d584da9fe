"""Run a network over films. It always runs in float32, so that serving agrees with evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from cxrgate.cohorts.films import Films
from cxrgate.imaging.geometry import source_pixels_per_model_pixel
from cxrgate.models.network import Detections, Network, Reading
from cxrgate.progress import with_progress
from cxrgate.tables import CORNERS, DETECTIONS, SCORES, Predictions, conform

BATCH_SIZE = 16


@dataclass(frozen=True)
class Output:
    predictions: Predictions
    heat_maps: NDArray[np.float16] | None
    """Grad-CAM as (films, findings, rows, columns), in the order of the images table."""


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def read_batch(network: Network, pixels: NDArray[np.uint8], *, localise: bool) -> Reading:
    device = next(network.parameters()).device
    with torch.no_grad(), torch.autocast(device.type, enabled=False):
        reading = network.read(torch.from_numpy(pixels)[:, None].to(device), localise=localise)
    if not reading.scores.isfinite().all():
        raise FloatingPointError("the network's scores are not finite")
    return reading


def predict(network: Network, films: Films, findings: Sequence[str], *, localise: bool) -> Output:
    """Expect a network in evaluation mode. Boxes come back in pixels of the source films."""
    batches = list(batched(range(len(films)), BATCH_SIZE))
    readings = [
        read_batch(network, films.pixels(rows), localise=localise)
        for rows in with_progress(batches, "Predicting batches", total=len(batches))
    ]
    scores = pd.DataFrame(
        {
            "image_id": np.repeat(films.cohort.images["image_id"].to_numpy(), len(findings)),
            "finding": np.tile(findings, len(films)),
            "score": torch.cat([reading.scores for reading in readings]).flatten().cpu().numpy(),
        }
    )
    detections = [film for reading in readings for film in reading.detections or ()]
    maps = [reading.heat_maps for reading in readings if reading.heat_maps is not None]
    return Output(
        Predictions(
            conform(scores, SCORES), _tabulate(detections, films, findings) if detections else None
        ),
        torch.cat(maps).half().cpu().numpy() if maps else None,
    )


def _tabulate(detections: list[Detections], films: Films, findings: Sequence[str]) -> pd.DataFrame:
    images = films.cohort.images
    corners = [
        film.boxes.cpu().numpy() * source_pixels_per_model_pixel(width, height, films.size)
        for film, width, height in zip(detections, images["width"], images["height"], strict=True)
    ]
    table = pd.DataFrame(np.concatenate(corners), columns=CORNERS).assign(
        image_id=np.repeat(images["image_id"].to_numpy(), [len(boxes) for boxes in corners]),
        finding=np.array(findings)[torch.cat([film.findings for film in detections]).cpu().numpy()],
        score=torch.cat([film.scores for film in detections]).cpu().numpy(),
    )
    return conform(table, DETECTIONS)
