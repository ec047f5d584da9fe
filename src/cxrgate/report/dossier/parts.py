"""The tables, charts and gauges that a page is made of. parts.html draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from cxrgate.gates.verdict import Check
from cxrgate.stats.estimates import Estimate

type Points = Sequence[tuple[float, ...]]

GAUGE_HALF_WIDTH = 54
# So that checks of one kind share a scale, unless a figure would fall off it.
GAUGE_REACH = 0.25
# Lines differ in these, so that they can be told apart without colour.
DASHES = ("none", "6 3", "1.5 2.5", "8 2 1.5 2", "3 3", "12 3")


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""
    second_note: str = ""
    is_worrying: bool = False

    @classmethod
    def of(cls, figure: Estimate) -> Self:
        if math.isnan(figure.low + figure.high):
            return cls(f"{figure.value:.3f}", "too few patients for an interval")
        return cls(f"{figure.value:.3f}", f"{figure.low:.3f} to {figure.high:.3f}")


def counts(*numbers: int) -> list[Cell]:
    return [Cell(f"{number:,}") for number in numbers]


@dataclass(frozen=True)
class Table:
    """The first cell of each row names it."""

    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Chart:
    """Named lines in a square whose upright axis runs from 0 to 1."""

    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, Points]
    x_max: float = 1

    @property
    def paths(self) -> list[tuple[str, str]]:
        """Give each line's corners in a square of 100, and its dashes."""
        return [
            (" ".join(f"{100 * x / self.x_max:.1f},{100 - 100 * y:.1f}" for x, y in line), dashes)
            for line, dashes in zip(self.lines.values(), dashes_for(len(self.lines)), strict=True)
        ]


def dashes_for(lines: int) -> list[str]:
    return [DASHES[line % len(DASHES)] for line in range(lines)]


@dataclass(frozen=True)
class Forest:
    """Intervals on one axis from 0 to 1, against a floor. The last is the pooled one."""

    finding: str
    floor: float
    rows: Sequence[tuple[Cell, Estimate]]


@dataclass(frozen=True)
class Gauge:
    """A check's offsets from its limit, in pixels. The passing side is always to the right."""

    estimate: float
    bound: float


def gauge_of(check: Check) -> Gauge | None:
    if check.estimate is None or check.bound is None or check.limit is None:
        return None
    distances = check.estimate - check.limit, check.bound - check.limit
    scale = GAUGE_HALF_WIDTH / max(GAUGE_REACH, *map(abs, distances))
    direction = 1 if check.side == "floor" else -1
    return Gauge(*(round(direction * scale * distance, 1) for distance in distances))
