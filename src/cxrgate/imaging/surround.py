"""Where the chest lies on a film, and so what is only its surround."""

import numpy as np
from numpy.typing import NDArray

type Mask = NDArray[np.bool_]

# A rounded square about the lungs, in shares of the film. It leaves the corners and thin edges.
CHEST_CENTRE = (0.5, 0.52)
CHEST_REACH = (0.44, 0.45)
CHEST_SQUARENESS = 3


def chest_mask(size: int) -> Mask:
    pixel_centres = (np.arange(size, dtype=np.float64) + 0.5) / size
    x, y = (
        np.abs((pixel_centres - centre) / reach) ** CHEST_SQUARENESS
        for centre, reach in zip(CHEST_CENTRE, CHEST_REACH, strict=True)
    )
    return y[:, None] + x <= 1
