"""How a film becomes a model's square input, and how the model's boxes and maps go back onto it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type Fit = Literal["squash", "crop", "pad"]
type GreyValues = Literal["displayed", "stored"]
type Squares = NDArray[Any]
"""Films as a model takes them, in the unsigned integers of their framing's `dtype`."""
type Region = tuple[float, float, float, float]
"""Left, top, width and height, in shares of a film. A padded square reaches past the film."""

FITS: tuple[Fit, ...] = ("squash", "crop", "pad")
GREY_VALUES: tuple[GreyValues, ...] = ("displayed", "stored")
WHOLE_FILM: Region = (0, 0, 1, 1)
# A map of a few cells would be smeared if the whole film got no more than its square had.
LEAST_MAP_SIDE = 64


@dataclass(frozen=True)
class Framing:
    """The input that a model asks for.

    Attributes:
        size: The side of the square, in pixels.
        fit: Whether the whole film is squashed, its central square is cut out, or it is set in the
            middle of a black square.
        values: "displayed" is the film as a viewer shows it, windowed or else stretched. "stored"
            is the file's own values, as shares of the largest that its bit depth allows.
    """

    size: int
    fit: Fit = "squash"
    values: GreyValues = "displayed"

    @classmethod
    def of(cls, given: "Framing | int") -> "Framing":
        """Take a size alone for the framing of the models that cxrgate trains."""
        return given if isinstance(given, Framing) else cls(given)

    @property
    def dtype(self) -> type[np.uint8 | np.uint16]:
        # Stored values may fill little of their range: 12 bits in 16 would keep 16 levels of 256.
        return np.uint16 if self.values == "stored" else np.uint8

    def covered(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Give the left, top, width and height of what the square shows, in the film's pixels.

        >>> [Framing(8, fit).covered(60, 40) for fit in FITS]
        [(0, 0, 60, 40), (10, 0, 40, 40), (0, -10, 60, 60)]
        """
        if self.fit == "squash":
            return 0, 0, width, height
        side = min(width, height) if self.fit == "crop" else max(width, height)
        return width // 2 - side // 2, height // 2 - side // 2, side, side

    def region(self, width: int, height: int) -> Region:
        """Give what the square shows, in shares of the film."""
        left, top, across, down = self.covered(width, height)
        return left / width, top / height, across / width, down / height

    def boxes_on_film(
        self, corners: NDArray[np.float64], width: int, height: int
    ) -> NDArray[np.float64]:
        """Move boxes from the square's pixels to the film's. What lies on padding is cut off."""
        left, top, across, down = self.covered(width, height)
        moved = corners * (np.array([across, down] * 2) / self.size) + np.array([left, top] * 2)
        return moved.clip(0, [width, height] * 2) if self.fit == "pad" else moved

    def maps_on_film(
        self, maps: NDArray[np.float16], width: int, height: int
    ) -> NDArray[np.float16]:
        """Lay (findings, rows, columns) over the whole film. What the model did not see is 0."""
        if self.fit == "squash":
            return maps
        left, top, across, down = self.region(width, height)
        rows, columns = maps.shape[1:]
        spread = _resampling(rows, top, down) @ maps @ _resampling(columns, left, across).T
        return spread.astype(np.float16)


def as_shares(squares: Squares) -> NDArray[np.float32]:
    """Scale films to [0, 1]."""
    return np.asarray(np.divide(squares, np.iinfo(squares.dtype).max, dtype=np.float32))


def quantised(shares: NDArray[np.floating], dtype: type[np.uint8 | np.uint16]) -> Squares:
    """Round films in [0, 1] to the full range of an integer type."""
    return np.asarray(np.rint(shares * np.iinfo(dtype).max), dtype)


def _resampling(cells: int, start: float, length: float) -> NDArray[np.float64]:
    """Give the matrix that interpolates cells, which span a part of one side, along all of it."""
    count = max(cells, LEAST_MAP_SIDE)
    places = ((np.arange(count) + 0.5) / count - start) / length
    nearest = (places * cells - 0.5).clip(0, cells - 1)
    weights = (1 - np.abs(nearest[:, None] - np.arange(cells))).clip(0)
    return np.asarray(weights * ((places >= 0) & (places <= 1))[:, None])
