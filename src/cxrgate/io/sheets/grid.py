"""A table of any format as a header and rows, before its cells are given a meaning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

ROWS_SEARCHED_FOR_HEADER = 20

type HeaderFinder = Callable[[Sequence[Sequence[str]]], int]
"""Picks the header from candidate rows, and returns its position."""
type UnreadableCells = Mapping[tuple[int, int], str]
"""Why a workbook's cell has no value that we can read, by its row number and column position."""


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: pd.DataFrame  # Indexed by row number in the file, as a spreadsheet would show it.
    separator: str | None = None
    worksheet: str | None = None
    unreadable: UnreadableCells = field(default_factory=dict)
