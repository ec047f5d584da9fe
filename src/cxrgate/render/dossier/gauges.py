"""Place a check's estimate and bound on a little scale, with its limit in the middle."""

from dataclasses import dataclass

from cxrgate.gates.verdict import Check

HALF_WIDTH = 54
# So that checks of one kind share a scale, unless a figure would fall off it.
USUAL_REACH = 0.25


@dataclass(frozen=True)
class Gauge:
    """Offsets from the limit, in pixels. The passing side is always to the right."""

    estimate: float
    bound: float


def gauge_of(check: Check) -> Gauge | None:
    if check.estimate is None or check.bound is None or check.limit is None:
        return None
    distances = check.estimate - check.limit, check.bound - check.limit
    scale = HALF_WIDTH / max(USUAL_REACH, *map(abs, distances))
    direction = 1 if check.side == "floor" else -1
    return Gauge(*(round(direction * scale * distance, 1) for distance in distances))
