"""Where the chest lies on a film, and so what is only its surround."""

import numpy as np
from numpy.typing import NDArray

from cxrgate.imaging.framing import WHOLE_FILM, Region

type Mask = NDArray[np.bool_]

# A rounded square about the lungs, in shares of the film. It leaves the corners and thin edges.
CHEST_CENTRE = (0.5, 0.52)
CHEST_REACH = (0.44, 0.45)
CHEST_SQUARENESS = 3


def chest_mask(size: int, region: Region = WHOLE_FILM) -> Mask:
    """Mark the chest on a square that shows this region of a film."""
    pixel_centres = (np.arange(size, dtype=np.float64) + 0.5) / size
    x, y = (
        np.abs((start + length * pixel_centres - centre) / reach) ** CHEST_SQUARENESS
        for start, length, centre, reach in zip(
            region[:2], region[2:], CHEST_CENTRE, CHEST_REACH, strict=True
        )
    )
    return y[:, None] + x <= 1
