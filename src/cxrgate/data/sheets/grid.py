"""A table of any format as a header and rows, its limits, and how messages list its contents."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cxrgate.errors import InputError

ROWS_SEARCHED_FOR_HEADER = 20

type HeaderFinder = Callable[[Sequence[Sequence[str]]], int]
"""Picks the header from candidate rows, and returns its position."""
type UnreadableCells = Mapping[tuple[int, int], str]
"""Why a workbook's cell has no value that we can read, by its row number and column position."""


@dataclass(frozen=True)
class Limit:
    """A bound on a table's size, which keeps a small file from filling the memory."""

    most: int
    unit: str
    remedy: str

    def enforce(self, size: int, path: object) -> None:
        if size > self.most:
            raise InputError(
                f"{path} is past the limit of {self.most:,} {self.unit}.\n{self.remedy}"
            )


# PadChest's table, with 160,861 rows of 36 columns, has under 6 million cells.
FEWER_COLUMNS = "Delete the columns that are not needed, or split the table."
COLUMNS = Limit(16_384, "columns", FEWER_COLUMNS)
CELLS = Limit(100_000_000, "cells", FEWER_COLUMNS)
WORKSHEET_CELLS = Limit(10_000_000, "cells in a worksheet", "Save the table as CSV or Parquet.")
INFLATED_BYTES = Limit(400_000_000, "bytes once inflated", "Give the table as a plain CSV file.")
# Parquet is what the largest tables come in.
PARQUET_BYTES = Limit(2_000_000_000, "bytes once inflated", FEWER_COLUMNS)


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: pd.DataFrame  # Indexed by row number in the file, as a spreadsheet would show it.
    separator: str | None = None
    worksheet: str | None = None
    unreadable: UnreadableCells = field(default_factory=dict)


# Past this, a table is wrong as a whole, and the list would only bury the remedy.
MOST_LISTED = 1000


def list_rows(numbers: Iterable[int]) -> str:
    """Name row numbers, with each run of them as a range.

    >>> list_rows([2, 5, 6, 7]), list_rows([4])
    ('rows 2, 5-7', 'row 4')
    """
    rows = np.unique(np.fromiter(numbers, np.int64))
    breaks = np.diff(rows) > 1
    firsts, lasts = rows[np.append(True, breaks)], rows[np.append(breaks, True)]
    runs = list(zip(firsts[:MOST_LISTED], lasts[:MOST_LISTED], strict=True))
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"{'rows' if len(rows) > 1 else 'row'} {listed}{_more((rows > runs[-1][1]).sum())}"


def list_values(values: Iterable[object]) -> str:
    """Quote each distinct value.

    >>> list_values(["a", "b", "a"])
    '"a", "b"'
    """
    distinct: Sequence[object] = list(dict.fromkeys(values))
    listed = ", ".join(f'"{value}"' for value in distinct[:MOST_LISTED])
    return listed + _more(len(distinct) - MOST_LISTED)


def _more(count: int) -> str:
    return f" and {count:,} more" if count > 0 else ""
