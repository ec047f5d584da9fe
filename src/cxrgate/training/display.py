"""Lines that show how a training run is going, alike on a terminal and in a CI log."""

import time
from datetime import timedelta

from cxrgate.runtime import ranks
from cxrgate.runtime.progress import SECONDS_BETWEEN_LINES, log
from cxrgate.training.records import Point


class ProgressDisplay:
    def __init__(self, title: str, steps: int, *, done: int) -> None:
        self._title, self._steps, self._done = title, steps, done
        if done:
            self._log(f"{title}: resuming after step {done:,} of {steps:,}")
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
        left = timedelta(
            seconds=round(
                (now - self._started) * (self._steps - point.step) / (point.step - self._done)
            )
        )
        parts = [
            f"{self._title}: step {point.step:,} of {self._steps:,}",
            f"{left} left",
            f"loss {point.figures['loss/total']:.3f}",
            *validation,
        ]
        self._log(", ".join(parts))

    def _log(self, line: str) -> None:
        if ranks.is_first():
            log.info(line)
