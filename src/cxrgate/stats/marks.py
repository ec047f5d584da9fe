"""Match a model's boxes to the lesions of one finding."""

from dataclasses import dataclass

import numpy as np

from cxrgate.imaging.geometry import BoxArray, paired_iou
from cxrgate.stats.estimates import BoolArray, FloatArray, IntArray, NotEstimableError


@dataclass(frozen=True)
class Marks:
    """Free-response ratings on films numbered from 0. A missed lesion scores minus infinity."""

    films: int
    lesion_films: IntArray
    lesion_scores: FloatArray
    false_films: IntArray
    false_scores: FloatArray

    def where(self, kept: BoolArray) -> "Marks":
        """Keep some films, and number them from 0 again."""
        number = kept.cumsum() - 1
        lesions, false = kept[self.lesion_films], kept[self.false_films]
        return Marks(
            int(kept.sum()),
            number[self.lesion_films[lesions]],
            self.lesion_scores[lesions],
            number[self.false_films[false]],
            self.false_scores[false],
        )

    def require_lesions(self) -> None:
        if not len(self.lesion_films):
            raise NotEstimableError("no boxed lesions")


def match_marks(
    films: int,
    *,
    lesion_films: IntArray,
    lesion_boxes: BoxArray,
    mark_films: IntArray,
    mark_boxes: BoxArray,
    mark_scores: FloatArray,
    iou: float = 0.5,
) -> Marks:
    """Give each lesion the score of its best hit, drop its other hits, and call the rest false.

    A mark hits at most one lesion: the one it overlaps most, if by more than `iou`.
    """
    marks, lesions = _pairs_on_the_same_film(mark_films, lesion_films, films)
    overlap = paired_iou(mark_boxes[marks], lesion_boxes[lesions])
    hits = np.flatnonzero(overlap > iou)
    hits = hits[np.argsort(-overlap[hits], kind="stable")]
    hitting, closest = np.unique(marks[hits], return_index=True)

    lesion_scores = np.full(len(lesion_films), -np.inf)
    np.maximum.at(lesion_scores, lesions[hits[closest]], mark_scores[hitting])
    false_films, false_scores = np.delete(mark_films, hitting), np.delete(mark_scores, hitting)
    return Marks(films, lesion_films, lesion_scores, false_films, false_scores)


def _pairs_on_the_same_film(
    mark_films: IntArray, lesion_films: IntArray, films: int
) -> tuple[IntArray, IntArray]:
    per_film = np.bincount(lesion_films, minlength=films)
    per_mark = per_film[mark_films]
    marks = np.repeat(np.arange(len(mark_films)), per_mark)
    nth = np.arange(len(marks)) - (per_mark.cumsum() - per_mark)[marks]
    first_of_film = per_film.cumsum() - per_film
    return marks, np.argsort(lesion_films, kind="stable")[first_of_film[mark_films[marks]] + nth]
