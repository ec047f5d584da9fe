"""Put a shortcut into words: which part of a film carries it, and where on the film it lies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import rankdata

from cxrgate.audit.figures import ALL_PARTS, DETAIL, GREY_LEVELS, OBJECTS, SURROUND
from cxrgate.audit.transplants import CELLS, Dissection, pooled
from cxrgate.stats.estimates import BoolArray, FloatArray

# In standard errors: what the best of a map's cells seldom reaches by chance.
CLEAR = 4
# A cell stands out with the best one if it has this share of its strength.
NEARLY = 0.6
MOST_PLACES = 3

WORDS = {
    SURROUND: "the film's surround, such as a marker, text or border",
    OBJECTS: "bright objects over the chest, such as a tube, device or text",
    DETAIL: "the film's sharpness, grain or grid lines, as set by a scanner or its processing",
    GREY_LEVELS: "the film's grey levels, as set by exposure or processing",
    ALL_PARTS: "some mix of the film's surround, foreign objects, sharpness and grey levels",
}
ALL_ROUND = (
    "something that the surround shows in no one place, such as a border, or the whole film's "
    "framing, tilt, shading or grain"
)


@dataclass(frozen=True)
class Cause:
    part: str
    words: str
    amounts: FloatArray | None = None
    """How much of it each film has at the first place that the words name, if they name any."""

    @classmethod
    def located(
        cls, part: str, donors: Sequence["CoarseFilm"], effects: FloatArray, labels: BoolArray
    ) -> Self:
        """Find the cells of the donors that go with the scores that their part brought about."""
        cells, ranks = np.array([donor.part for donor in donors]), rankdata(effects)
        z = _correlations(cells, ranks)
        strength, best = np.abs(z), np.abs(z).argmax()
        least = max(CLEAR, NEARLY * strength[best])
        count = (strength > least).sum()
        places = list(dict.fromkeys(map(place_in_words, np.argsort(-strength)[:count] % CELLS**2)))
        if part == SURROUND:
            # No chest came over. One that still foretells the score, by more than its disease
            # would, shows the same thing as its surround.
            within = ranks - np.where(labels, ranks[labels].mean(), ranks[~labels].mean())
            chests = _correlations(np.array([donor.chest for donor in donors]), within)
            in_chest = np.abs(chests).max()
            if len(places) > MOST_PLACES or in_chest > least:
                return cls(part, ALL_ROUND)
            # That much could be chance, but it leaves the places in doubt.
            if in_chest > NEARLY * strength[best]:
                return cls(part, WORDS[part])
        if not 0 < len(places) <= MOST_PLACES:
            return cls(part, WORDS[part])
        listed = " and ".join(filter(None, [", ".join(places[:-1]), places[-1]]))
        words = f"{WORDS[part]}, most of all at {listed} of the picture"
        return cls(part, words, np.sign(z[best]) * cells[:, best])


@dataclass(frozen=True)
class CoarseFilm:
    """A film in coarse cells: those of one part, and its chest's shape and detail."""

    part: FloatArray
    chest: FloatArray

    @classmethod
    def of(cls, film: Dissection, part: str) -> Self:
        inside = pooled(film.chest.astype(np.float32), CELLS) == 1
        chest = pooled(film.pixels, CELLS)
        # Exposure would drown the rest.
        chest = (chest - chest[inside].mean()) / chest[inside].std().clip(min=1e-6) * inside
        cells = np.concatenate([chest, chest - chest[:, ::-1], film.sketch(DETAIL)], axis=None)
        return cls(film.sketch(part).ravel().astype(np.float64), cells.astype(np.float64))


def place_in_words(cell: int) -> str:
    """Name a cell by its third of the picture, as the viewer sees it.

    >>> place_in_words(11), place_in_words(6 * CELLS + 6)
    ('the upper right', 'the centre')
    """
    places = (
        ("upper left", "top", "upper right"),
        ("left", "centre", "right"),
        ("lower left", "bottom", "lower right"),
    )
    row, column = divmod(cell, CELLS)
    return f"the {places[3 * row // CELLS][3 * column // CELLS]}"


def _correlations(cells: FloatArray, values: FloatArray) -> FloatArray:
    """Correlate each column with the values, in standard errors."""
    cells, values = cells - cells.mean(axis=0), values - values.mean()
    return values @ cells / (values.std() * np.linalg.norm(cells, axis=0)).clip(min=1e-6)
