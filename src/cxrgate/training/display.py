"""Lines that show how a training run is going, alike on a terminal and in a CI log."""

import sys
import time
from datetime import timedelta

from cxrgate.progress import SECONDS_BETWEEN_LINES
from cxrgate.training.records import Point


class ProgressDisplay:
    def __init__(self, title: str, steps: int) -> None:
        self._title, self._steps = title, steps
        self._started = self._last_line = time.monotonic()

    def show(self, point: Point) -> None:
        now = time.monotonic()
        validation = [
            f"{name} {value:.3f}"
            for name, value in point.figures.items()
            if name.startswith("validation/")
        ]
        if not validation and now - self._last_line < SECONDS_BETWEEN_LINES:
            return
        self._last_line = now
        left = timedelta(seconds=round((now - self._started) * (self._steps / point.step - 1)))
        parts = [
            f"{self._title}: step {point.step:,} of {self._steps:,}",
            f"{left} left",
            f"loss {point.figures['loss/total']:.3f}",
            *validation,
        ]
        print(", ".join(parts), file=sys.stderr, flush=True)
