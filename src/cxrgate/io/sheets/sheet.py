"""A user's table as text cells that remember their row, so that any error can name it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from cxrgate.errors import InputError
from cxrgate.findings import canonical_name
from cxrgate.io.sheets.grid import TableSource, read_grid
from cxrgate.io.sheets.writing import FORMULA_START
from cxrgate.io.tables import CORNERS

NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
LABELS: Mapping[str, int | None] = {
    **dict.fromkeys(["1", "yes", "y", "true"], 1),
    **dict.fromkeys(["0", "no", "n", "false"], 0),
    "": None,
}


@dataclass(frozen=True)
class Sheet:
    """Stripped text cells under canonical column names, indexed by row number in the file."""

    path: TableSource
    cells: pd.DataFrame
    headings: Mapping[str, str]
    separator: str | None

    def where(self, rows: "pd.Series[bool]") -> Self:
        return replace(self, cells=self.cells[rows])

    def refuse(self, wrong: "pd.Series[bool]", column: str, problem: str, remedy: str) -> None:
        """Raise for the first cell marked `wrong`, if there is one."""
        if not wrong.any():
            return
        offenders = self.cells.loc[wrong, column]
        row, value = offenders.index[0], offenders.iloc[0]
        others = f" ({wrong.sum():,} rows in all)" if wrong.sum() > 1 else ""
        subject = f'"{value}"' if value else "an empty cell"
        raise InputError(
            f'{self.path}, row {row}, column "{self.headings[column]}": '
            f"{subject} {problem}{others}.\n{remedy}"
        )

    def names(self, column: str) -> "pd.Series[str]":
        """Read a column that must be filled in on every row."""
        text = self.cells[column]
        self.refuse(text == "", column, "is not allowed here", "Fill it in, or delete the row.")
        self.refuse(
            text.str.fullmatch(r"[0-9][.,][0-9]+[eE]\+[0-9]+"),
            column,
            "is a long id that a spreadsheet has rounded",
            "Export the table again with that column as text.",
        )
        # So that an id survives the apostrophe that `write_sheet` guards it with.
        is_guarded = text.str.startswith("'").any()
        return text.str.replace(f"^'({FORMULA_START})", r"\1", regex=True) if is_guarded else text

    def terms(self, column: str) -> "pd.Series[str]":
        """Read names whose letter case and spacing don't matter."""
        return _respelled(self.names(column), canonical_name)

    def numbers(self, column: str) -> "pd.Series[float]":
        text = self.cells[column]
        # A comma is a decimal mark only where it isn't the separator; "1,234" is ambiguous there.
        if self.separator != ",":
            text = text.str.replace(",", ".")
        numeric = text.str.fullmatch(NUMBER)
        values = text.where(numeric).astype("float64[pyarrow]").astype("float64")
        self.refuse(
            ~values.abs().lt(np.inf), column, "is not a number", "Write a number such as 12.5."
        )
        return values

    def labels(
        self, column: str, *, values: Mapping[str, int | None] | None = None, remedy: str = ""
    ) -> "pd.Series[int]":
        """Read 1, 0 or unknown. `values` adds the user's own words."""
        meanings = {**LABELS, **{_plain(word): label for word, label in (values or {}).items()}}
        words = _respelled(self.cells[column], _plain)
        self.refuse(
            ~words.isin(meanings), column, "is not a label", f"Use 1, 0 or an empty cell{remedy}."
        )
        return words.map(meanings).astype("Int8")

    def corners(self) -> pd.DataFrame:
        return pd.DataFrame({corner: self.numbers(corner) for corner in CORNERS})


def _respelled(cells: "pd.Series[str]", respell: Callable[[str], str]) -> "pd.Series[str]":
    """Respell each distinct value once: a long column has only a few."""
    codes, spellings = cells.factorize()
    return pd.Series(pd.array(list(map(respell, spellings)), dtype="str").take(codes), cells.index)


def _plain(word: str) -> str:
    """Spell a label without capitals or trailing zeros, so that "1,00" is "1"."""
    return re.sub(r"^(-?\d)([.,]0+)?(e[+-]?0+)?$", r"\1", word.strip().lower())


def read_sheet(
    path: TableSource,
    *,
    required: Sequence[str],
    renamed: Mapping[str, str] | None = None,
    synonyms: Mapping[str, str] | None = None,
    may_be_empty: bool = False,
) -> Sheet:
    """Read the table that starts at the first row to hold every required column.

    `renamed` maps our column names to headings that this file must have. `synonyms` maps
    canonical headings that a file may have to our names.
    """
    renamed = renamed or {}
    ours = {**(synonyms or {}), **{canonical_name(text): name for name, text in renamed.items()}}
    wanted = {canonical_name(name): name for name in required} | dict(renamed)

    def name_of(heading: str) -> str:
        name = canonical_name(heading)
        # A column that only happens to bear one of our names gives way to the renamed one.
        return ours.get(name, "" if name in renamed else name)

    def find_header(rows: Sequence[Sequence[str]]) -> int:
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{path} is empty. It needs a header and a row for each film.")
        lacking = [[name for name in wanted if name not in map(name_of, row)] for row in rows]
        best = min(range(len(rows)), key=lambda row: len(lacking[row]))
        if lacking[best]:
            raise InputError(
                f'{path} has no column "{wanted[lacking[best][0]]}". '
                f"It needs a header row with {', '.join(wanted.values())}."
            )
        return best

    grid = read_grid(path, find_header)
    headings: dict[str, str] = {}
    columns = {}
    for heading, (_, column) in zip(grid.header, grid.rows.items(), strict=True):
        if (name := name_of(heading)) in columns:
            raise InputError(f'{path} has two columns named "{heading}". Rename or delete one.')
        if name:
            headings[name] = heading.strip()
            columns[name] = column.astype("str").fillna("").str.strip()
    cells = pd.DataFrame(columns)
    if not (filled := (cells != "").any(axis="columns")).all():
        cells = cells[filled]
    if cells.empty and not may_be_empty:
        raise InputError(f"{path} has a header but no rows. Export the table again.")
    return Sheet(path, cells, headings, grid.separator)
