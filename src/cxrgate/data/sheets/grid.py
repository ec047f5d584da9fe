"""A table of any format as a header and rows, and how messages list its rows and values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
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
