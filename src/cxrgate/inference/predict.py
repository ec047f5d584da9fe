"""Run a network over films, at the precision that its bundle names, wherever it is run."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from cxrgate.cohorts.dataset import ImageDataset
from cxrgate.imaging.geometry import source_pixels_per_model_pixel
from cxrgate.io.tables import CORNERS, DETECTIONS, SCORES, Predictions, conform
from cxrgate.models.network import Detections, Network, NetworkOutput
from cxrgate.runtime import ranks
from cxrgate.runtime.memory import keep_freed_memory
from cxrgate.runtime.progress import with_progress

# On a CPU, larger batches of large films fall out of the cache and gain nothing.
BATCH_PIXELS = {"cpu": 16 * 256**2, "cuda": 16 * 768**2}
LARGEST_BATCH = 16


@dataclass(frozen=True)
class Output:
    predictions: Predictions
    heat_maps: NDArray[np.float16] | None
    """Grad-CAM as (films, findings, rows, columns), in the order of the images table."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        scores = pd.concat([part.predictions.scores for part in parts], ignore_index=True)
        marks = [one for part in parts if (one := part.predictions.detections) is not None]
        maps = [part.heat_maps for part in parts if part.heat_maps is not None]
        return cls(
            Predictions(scores, pd.concat(marks, ignore_index=True) if marks else None),
            np.concatenate(maps) if maps else None,
        )


def batch_size_for(network: Network) -> int:
    fitting = BATCH_PIXELS[network.device.type] // network.config.size**2
    return min(max(fitting, 1), LARGEST_BATCH)


def read_batch(network: Network, pixels: NDArray[np.uint8], *, localise: bool) -> NetworkOutput:
    device, in_bf16 = network.device, network.config.prediction_precision == "bf16"
    with (
        torch.no_grad(),
        torch.autocast(device.type, torch.bfloat16, in_bf16, cache_enabled=False),
        # cuDNN's float32 is less exact by default, and a GPU's scores would differ from a CPU's.
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        reading = network.read(torch.from_numpy(pixels)[:, None].to(device), localise=localise)
    if not reading.scores.isfinite().all():
        raise FloatingPointError("the network's scores are not finite")
    return reading


def predict(
    network: Network, films: ImageDataset, findings: Sequence[str], *, localise: bool
) -> Output:
    """Expect a network in evaluation mode. Ranks share the work, and each gets the whole result."""
    keep_freed_memory()
    batches = list(batched(range(len(films)), batch_size_for(network)))
    # Consecutive whole batches, so that no film is repeated and no score depends on the sharing.
    start, stop = (len(batches) * (ranks.rank() + end) // ranks.count() for end in (0, 1))
    own = [
        tabulate(
            read_batch(network, films.pixels(rows), localise=localise),
            films.cohort.images.iloc[list(rows)],
            findings,
            films.size,
        )
        for rows in with_progress(batches[start:stop], "Predicting batches", total=stop - start)
    ]
    return Output.joined([part for parts in ranks.gathered(own) for part in parts])


def tabulate(
    reading: NetworkOutput, images: pd.DataFrame, findings: Sequence[str], size: int
) -> Output:
    """Lay out one batch as tables, with boxes in pixels of the source films."""
    scores = {
        "image_id": np.repeat(images["image_id"].to_numpy(), len(findings)),
        "finding": np.tile(findings, len(images)),
        "score": reading.scores.flatten().cpu().numpy(),
    }
    marks = _marks(reading.detections, images, findings, size) if reading.detections else None
    maps = None if reading.heat_maps is None else reading.heat_maps.half().cpu().numpy()
    return Output(Predictions(conform(pd.DataFrame(scores), SCORES), marks), maps)


def _marks(
    detections: list[Detections], images: pd.DataFrame, findings: Sequence[str], size: int
) -> pd.DataFrame:
    corners = [
        film.boxes.cpu().numpy() * source_pixels_per_model_pixel(width, height, size)
        for film, width, height in zip(detections, images["width"], images["height"], strict=True)
    ]
    table = pd.DataFrame(np.concatenate(corners), columns=CORNERS).assign(
        image_id=np.repeat(images["image_id"].to_numpy(), [len(boxes) for boxes in corners]),
        finding=np.array(findings)[torch.cat([film.findings for film in detections]).cpu().numpy()],
        score=torch.cat([film.scores for film in detections]).cpu().numpy(),
    )
    return conform(table, DETECTIONS)
