"""Score films again with the evidence hidden. Whatever AUC remains comes from something else."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.audit.figures import LESION_ERASED, PERIPHERY
from cxrgate.audit.regions import MARGIN, box_mask, lesions_by_row
from cxrgate.data.findings import parts_of
from cxrgate.data.test_set import JoinedTables, Sample
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.imaging.surround import Mask, chest_mask
from cxrgate.models.model import Images, Model, outputs_of, run_model
from cxrgate.models.predict import batch_size_of, predict_dataset
from cxrgate.stats.estimates import FloatArray, IntArray

# The same on every film: a fill from the film's own pixels would carry the lesion's brightness.
FILL = 128
# Erasure scores the films anew for each finding, and past these counts intervals barely narrow.
MOST_POSITIVES = 500
NEGATIVES_PER_POSITIVE = 3


@dataclass(frozen=True)
class Blanked(ImageDataset):
    mask_of: Callable[[int], Mask]

    def pixels(self, rows: Iterable[int]) -> NDArray[np.uint8]:
        rows = list(rows)
        return np.where(list(map(self.mask_of, rows)), np.uint8(FILL), super().pixels(rows))


def score_blanked(
    model: Model, films: ImageDataset, findings: Sequence[str]
) -> Iterator[pd.DataFrame]:
    """Yield tables of probe scores for `findings`."""
    outputs = outputs_of(model)
    scorer = _Remembering(scores_only(model))

    def scores(blanked: Blanked, probe: str) -> pd.DataFrame:
        return predict_dataset(scorer, blanked).predictions.scores.assign(probe=probe)

    yield scores(periphery_of(films), PERIPHERY)
    joined = JoinedTables(films.cohort, {})
    for finding in findings:
        if erased := with_lesions_erased(films, joined.cases(finding).localisable):
            rows = scores(erased, LESION_ERASED)
            parts = [finding] if finding in outputs else parts_of(finding)
            best = rows[rows["finding"].isin(parts)].groupby(["probe", "image_id"])["score"].max()
            yield best.reset_index().assign(finding=finding)


def scores_only(model: Model) -> Model:
    return model.for_scores_only() if hasattr(model, "for_scores_only") else model


class _Remembering:
    """Scores no picture twice: a film with several findings is erased alike for each."""

    def __init__(self, model: Model) -> None:
        self.findings, self.size, self.batch_size = model.findings, model.size, batch_size_of(model)
        self._model = model
        self._scores: dict[bytes, FloatArray] = {}

    def predict(self, images: Images, /) -> FloatArray:
        pixels = np.rint(255 * images).astype(np.uint8)
        keys = [sha256(film.tobytes()).digest() for film in pixels]
        if new := [row for row, key in enumerate(keys) if key not in self._scores]:
            scores = run_model(self._model, pixels[new]).scores
            self._scores |= {keys[row]: own for row, own in zip(new, scores, strict=True)}
        return np.array([self._scores[key] for key in keys])


def periphery_of(films: ImageDataset) -> Blanked:
    chest = chest_mask(films.size)
    return Blanked(films.cohort, films.store, films.size, lambda _: chest)


def with_lesions_erased(films: ImageDataset, sample: Sample) -> Blanked | None:
    """Erase all boxes of each positive, and the same places on negatives, so a patch is no cue.

    Other findings' boxes go too, since lesions come together. Negatives are films with no box.
    """
    images, lesions = films.cohort.images, lesions_by_row(films.cohort)

    def by_hash(rows: IntArray) -> IntArray:
        return rows[np.argsort(images["sha256"].to_numpy()[rows])]

    positives = by_hash(sample.rows[sample.labels])[:MOST_POSITIVES]
    negatives = by_hash(np.setdiff1d(sample.rows[~sample.labels], list(lesions)))
    negatives = negatives[: NEGATIVES_PER_POSITIVE * len(positives)]
    if not len(negatives):
        return None
    rows = np.concatenate([positives, negatives])
    donors = np.resize(positives, len(rows))
    return Blanked(
        replace(films.cohort, images=images.iloc[rows].reset_index(drop=True)),
        films.store,
        films.size,
        lambda row: box_mask(lesions[donors[row]] + MARGIN, films.size),
    )
