"""Match a model's boxes to the lesions of one finding."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cxrgate.stats.arguments import (
    as_boxes,
    as_count,
    as_film_numbers,
    as_labels,
    as_scores,
    require_length,
    require_same_length,
    require_share,
)
from cxrgate.stats.estimates import FloatArray, IntArray, NotEstimableError
from cxrgate.stats.geometry import paired_iou


@dataclass(frozen=True, init=False)
class Marks:
    """One reader's or model's free-response ratings, on films numbered from 0.

    Attributes:
        films: How many films were read, with or without lesions and marks.
        lesion_films: Each lesion's film.
        lesion_scores: Each lesion's score, which is minus infinity if it was missed.
        false_films: Each false mark's film.
        false_scores: Each false mark's score.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.

    Examples:
        >>> marks = Marks(3, [0, 1], [0.9, -np.inf], false_films=[2], false_scores=[0.4])
        >>> marks.where([0, 1, 1]).false_films.tolist()
        [1]
    """

    films: int
    lesion_films: IntArray
    lesion_scores: FloatArray
    false_films: IntArray
    false_scores: FloatArray

    def __init__(
        self,
        films: int,
        lesion_films: ArrayLike,
        lesion_scores: ArrayLike,
        false_films: ArrayLike,
        false_scores: ArrayLike,
    ) -> None:
        films = as_count("films", films)
        lesions = {
            "lesion_films": as_film_numbers("lesion_films", lesion_films, films),
            "lesion_scores": as_scores("lesion_scores", lesion_scores, missed_allowed=True),
        }
        false = {
            "false_films": as_film_numbers("false_films", false_films, films),
            "false_scores": as_scores("false_scores", false_scores),
        }
        require_same_length("lesion", **lesions)
        require_same_length("false mark", **false)
        # The class is frozen, so its fields cannot be assigned.
        vars(self).update(films=films, **lesions, **false)

    def where(self, kept: ArrayLike) -> "Marks":
        """Keep the films for which `kept` is true, and number them from 0 again."""
        kept = as_labels("kept", kept)
        require_length("kept", kept, self.films, "films", "film")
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
    lesion_films: ArrayLike,
    lesion_boxes: ArrayLike,
    mark_films: ArrayLike,
    mark_boxes: ArrayLike,
    mark_scores: ArrayLike,
    iou: float = 0.5,
) -> Marks:
    """Give each lesion the score of its best hit, drop its other hits, and call the rest false.

    Args:
        films: How many films were read. They are numbered from 0.
        lesion_films: Each lesion's film.
        lesion_boxes: Each lesion's x_min, y_min, x_max and y_max.
        mark_films: Each mark's film.
        mark_boxes: Each mark's corners, in the same order and units.
        mark_scores: Each mark's score. Higher means more likely a lesion.
        iou: A mark hits the one lesion that it overlaps most, if by more than this.

    Returns:
        The ratings, with the lesions in the order given.

    Raises:
        InvalidArgumentError: A value is missing or malformed, or the lengths differ.

    Examples:
        >>> marks = match_marks(
        ...     2,
        ...     lesion_films=[0],
        ...     lesion_boxes=[[10, 10, 50, 50]],
        ...     mark_films=[0, 1],
        ...     mark_boxes=[[12, 10, 50, 52], [10, 10, 50, 50]],
        ...     mark_scores=[0.9, 0.3],
        ... )
        >>> marks.lesion_scores.tolist(), marks.false_scores.tolist()
        ([0.9], [0.3])
    """
    films = as_count("films", films)
    lesion_films = as_film_numbers("lesion_films", lesion_films, films)
    lesion_boxes = as_boxes("lesion_boxes", lesion_boxes)
    mark_films = as_film_numbers("mark_films", mark_films, films)
    mark_boxes = as_boxes("mark_boxes", mark_boxes)
    mark_scores = as_scores("mark_scores", mark_scores)
    require_same_length("lesion", lesion_films=lesion_films, lesion_boxes=lesion_boxes)
    require_same_length(
        "mark", mark_films=mark_films, mark_boxes=mark_boxes, mark_scores=mark_scores
    )
    require_share("iou", iou)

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
