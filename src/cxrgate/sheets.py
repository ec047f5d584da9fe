"""Read a user's CSV, TSV, XLSX or Parquet file as text cells that remember their row."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from cxrgate.errors import InputError
from cxrgate.findings import canonical_name
from cxrgate.tables import CORNERS

SEPARATORS = ",;\t|"
ROWS_SEARCHED_FOR_HEADER = 20
LABELS: Mapping[str, int | None] = {
    **dict.fromkeys(["1", "1.0", "1,0", "yes", "y", "true"], 1),
    **dict.fromkeys(["0", "0.0", "0,0", "no", "n", "false"], 0),
    "": None,
}


@dataclass(frozen=True)
class Sheet:
    """Stripped text cells under canonical column names, indexed by row number in the file."""

    path: Path
    cells: pd.DataFrame
    headings: Mapping[str, str]
    separator: str | None

    def refuse(self, wrong: "pd.Series[bool]", column: str, problem: str, remedy: str) -> None:
        """Raise for the first cell marked `wrong`, if there is one."""
        if not wrong.any():
            return
        row = wrong.idxmax()
        value = self.cells[column][row]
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
        return text

    def terms(self, column: str) -> "pd.Series[str]":
        """Read names whose letter case and spacing don't matter."""
        text = self.names(column)
        return text.map({term: canonical_name(term) for term in text.unique()}).astype("str")

    def numbers(self, column: str) -> "pd.Series[float]":
        text = self.cells[column]
        # A comma is a decimal mark only where it isn't the separator; "1,234" is ambiguous there.
        if self.separator != ",":
            text = text.str.replace(",", ".")
        numeric = text.str.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
        values = text.where(numeric).astype("float64[pyarrow]").astype("float64")
        self.refuse(
            ~values.abs().lt(np.inf), column, "is not a number", "Write a number such as 12.5."
        )
        return values

    def labels(
        self, column: str, *, values: Mapping[str, int | None] | None = None, remedy: str = ""
    ) -> "pd.Series[int]":
        """Read 1, 0 or unknown. `values` adds the user's own words."""
        meanings = {**LABELS, **{word.casefold(): label for word, label in (values or {}).items()}}
        words = self.cells[column].str.casefold()
        self.refuse(
            ~words.isin(meanings), column, "is not a label", f"Use 1, 0 or an empty cell{remedy}."
        )
        return words.map(meanings).astype("Int8")

    def corners(self) -> pd.DataFrame:
        return pd.DataFrame({corner: self.numbers(corner) for corner in CORNERS})


def read_sheet(
    path: Path,
    *,
    required: Sequence[str],
    renamed: Mapping[str, str] | None = None,
    may_be_empty: bool = False,
) -> Sheet:
    """Read the table that starts at the first row to hold every required column.

    `renamed` maps our column names to the headings that the file uses for them.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check its name and folder.")
    renamed = renamed or {}
    wanted = list({**{name: name for name in required}, **renamed}.values())
    try:
        grid, separator = _read_grid(path, wanted)
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or XLSX.') from error
    except (BadZipFile, ValueError, csv.Error) as error:
        raise InputError(
            f"{path} cannot be read as a table: {str(error).strip()}\n"
            "Give every row as many cells as the header, and save it as CSV, TSV, XLSX or Parquet."
        ) from error

    grid = grid.fillna("").apply(lambda column: column.str.strip())
    ours = {canonical_name(heading): name for name, heading in renamed.items()}
    headings: dict[str, str] = {}
    columns = {}
    for position, heading in grid.iloc[0].items():
        name = canonical_name(heading)
        if not name or (name in renamed and name not in ours):
            continue
        name = ours.get(name, name)
        if name in columns:
            raise InputError(f'{path} has two columns named "{heading}". Rename or delete one.')
        headings[name], columns[name] = heading, grid[position].iloc[1:]
    cells = pd.DataFrame(columns)
    cells = cells[(cells != "").any(axis="columns")]
    if cells.empty and not may_be_empty:
        raise InputError(f"{path} has a header but no rows. Export the table again.")
    return Sheet(path, cells, headings, separator)


def _read_grid(path: Path, wanted: Sequence[str]) -> tuple[pd.DataFrame, str | None]:
    """Return text cells from the header down, and the separator if the file has one."""
    match path.suffix.lower():
        case ".parquet":
            table = pd.read_parquet(path).astype("str")
            header = pd.DataFrame([table.columns], columns=table.columns, dtype="str")
            grid = pd.concat([header, table], ignore_index=True)
        case ".xlsx":
            grid = pd.read_excel(path, header=None, dtype="str", na_filter=False, engine="openpyxl")
            grid.index += 1
        case _:
            return _read_delimited(path, wanted)
    top = grid.head(ROWS_SEARCHED_FOR_HEADER).fillna("").to_numpy()
    return grid.iloc[_find_header(path, top, wanted) :], None


def _read_delimited(path: Path, wanted: Sequence[str]) -> tuple[pd.DataFrame, str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        top = list(islice(file, ROWS_SEARCHED_FOR_HEADER))
        readings = [
            next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            for line in top
            for separator in SEPARATORS
        ]
        skipped, choice = divmod(_find_header(path, readings, wanted), len(SEPARATORS))
        file.seek(0)
        grid = pd.read_csv(
            file,
            sep=SEPARATORS[choice],
            header=None,
            skiprows=skipped,
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    grid.index += skipped + 1
    return grid, SEPARATORS[choice]


def _find_header(path: Path, rows: Iterable[Iterable[str]], wanted: Sequence[str]) -> int:
    candidates = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    if not any(candidates):
        raise InputError(f"{path} is empty. It needs the columns {', '.join(wanted)}, and rows.")
    lacking = [
        [name for name in wanted if canonical_name(name) not in map(canonical_name, row)]
        for row in candidates
    ]
    best = min(range(len(lacking)), key=lambda row: (len(lacking[row]), -len(candidates[row])))
    if lacking[best]:
        raise InputError(
            f'{path} has no column "{lacking[best][0]}". '
            f"It needs a header row with {', '.join(wanted)}."
        )
    return best


def write_sheet(table: pd.DataFrame, path: Path) -> None:
    """Write CSV in which a spreadsheet takes no text for a formula."""
    defused = {
        name: column.str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
        for name, column in table.select_dtypes("str").items()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    table.assign(**defused).to_csv(path, index=False)
