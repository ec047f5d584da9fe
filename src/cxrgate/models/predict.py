"""Run any model over films, and lay its output out as prediction tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import CORNERS, DETECTIONS, SCORES, conform
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.imaging.framing import Framing, Squares
from cxrgate.metrics.pointing import peaks_of
from cxrgate.models.model import Model, framing_of, outputs_of, run_model
from cxrgate.runtime import ranks
from cxrgate.runtime.progress import with_progress

LARGEST_BATCH = 16
MARKS_SHOWN = 3


@dataclass(frozen=True)
class Output:
    predictions: Predictions
    heat_maps: NDArray[np.float16] | None
    """(films, findings, rows, columns) over each whole film, in the order of the images table."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        maps = [part.heat_maps for part in parts if part.heat_maps is not None]
        predictions = Predictions.concat([part.predictions for part in parts])
        return cls(predictions, np.concatenate(maps) if maps else None)


def batch_size_of(model: Model) -> int:
    return getattr(model, "batch_size", LARGEST_BATCH)


def predict_dataset(model: Model, films: ImageDataset) -> Output:
    return Output.joined(_predict_share(model, films, share=0, shares=1))


def predict_among_ranks(model: Model, films: ImageDataset) -> Output:
    """Share the work among the ranks, if there are several. Each gets the whole result."""
    own = _predict_share(model, films, share=ranks.rank(), shares=ranks.count())
    return Output.joined([part for parts in ranks.gathered(own) for part in parts])


def _predict_share(model: Model, films: ImageDataset, *, share: int, shares: int) -> list[Output]:
    assert films.framing == framing_of(model), "These films were packed for another model."
    batches = list(batched(range(len(films)), batch_size_of(model)))
    # Consecutive whole batches, so that no film is repeated and no score depends on the sharing.
    start, stop = (len(batches) * (share + end) // shares for end in (0, 1))
    return [
        predict_batch(model, films.pixels(rows), films.cohort.images.iloc[list(rows)])
        for rows in with_progress(batches[start:stop], "Predicting batches", total=stop - start)
    ]


def predict_batch(model: Model, pixels: Squares, images: pd.DataFrame) -> Output:
    """Score a batch. Its boxes and maps are laid on the films, whose sizes are in `images`."""
    findings, output = outputs_of(model), run_model(model, pixels)
    scores = {
        "image_id": np.repeat(images["image_id"].to_numpy(), len(findings)),
        "finding": np.tile(findings, len(images)),
        "score": output.scores.flatten(),
    }
    framing, maps, peaks = framing_of(model), output.heat_maps, None
    marks = _marks(output.boxes, images, findings, framing) if output.boxes else None
    if maps is not None:
        maps = np.stack(list(map(framing.maps_on_film, maps, images["width"], images["height"])))
        peaks = peaks_of(maps, output.scores, images, findings)
    return Output(Predictions(conform(pd.DataFrame(scores), SCORES), marks, peaks=peaks), maps)


def marks_to_show(marks: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """Give a finding's top mark, and the next few if each would be a call by itself."""
    best = marks.nlargest(MARKS_SHOWN, "score")
    return best[best["score"] >= min(best["score"].max(), threshold)]


def _marks(
    boxes: list[NDArray[np.float64]],
    images: pd.DataFrame,
    findings: Sequence[str],
    framing: Framing,
) -> pd.DataFrame:
    corners = [
        framing.boxes_on_film(film[:, :4], width, height)
        for film, width, height in zip(boxes, images["width"], images["height"], strict=True)
    ]
    rows = np.concatenate(boxes)
    table = pd.DataFrame(np.concatenate(corners), columns=CORNERS).assign(
        image_id=np.repeat(images["image_id"].to_numpy(), list(map(len, boxes))),
        finding=np.array(findings)[rows[:, 5].astype(np.intp)],
        score=rows[:, 4],
    )
    return conform(table, DETECTIONS)
