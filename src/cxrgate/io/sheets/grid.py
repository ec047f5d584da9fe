"""A CSV or TSV (gzipped or not), XLSX or Parquet file as a header and rows of text."""

import csv
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from io import TextIOWrapper
from itertools import islice
from os import PathLike
from pathlib import Path
from zipfile import BadZipFile

import openpyxl
import pandas as pd
import pyarrow as pa
from openpyxl.cell import ReadOnlyCell
from openpyxl.utils.escape import unescape
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from cxrgate.errors import InputError

SEPARATORS = ",;\t|"
ROWS_SEARCHED_FOR_HEADER = 20

type HeaderFinder = Callable[[Sequence[Sequence[str]]], int]
"""Picks the header from candidate rows, and returns its position."""


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: pd.DataFrame  # Indexed by row number in the file, as a spreadsheet would show it.
    separator: str | None = None


@dataclass(frozen=True, eq=False)
class NamedFrame:
    """A table in memory, with the name that messages call it by. Its rows count from 0."""

    name: str
    frame: pd.DataFrame

    def __str__(self) -> str:
        return self.name


type Table = pd.DataFrame | str | PathLike[str]
"""A table as a caller may give it."""
type TableSource = Path | NamedFrame


def table_source(given: Table, name: str) -> TableSource:
    """`name` is the argument that it was given as."""
    if isinstance(given, pd.DataFrame):
        return NamedFrame(f"the {name} table", given)
    if not isinstance(given, str | PathLike):
        raise InputError(
            f"`{name}` is a {type(given).__name__}. Give a DataFrame or a file's path."
        )
    return Path(given).expanduser()


def read_grid(path: TableSource, find_header: HeaderFinder) -> Grid:
    if isinstance(path, NamedFrame):
        return _read_frame(path.frame, find_header)
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check its name and folder.")
    try:
        match path.suffix.lower():
            case ".parquet":
                return _read_parquet(path, find_header)
            case ".xlsx":
                return _read_workbook(path, find_header)
            case _:
                return _read_delimited(path, find_header)
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or XLSX.') from error
    except (BadZipFile, KeyError, csv.Error, pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} cannot be read as a table: {str(error).strip()}\n"
            "Save it again as CSV UTF-8, TSV, XLSX or Parquet."
        ) from error


def _read_frame(frame: pd.DataFrame, find_header: HeaderFinder) -> Grid:
    # Ids are often the index, as after `pivot`.
    indexed = [name for name in frame.index.names if name is not None and name not in frame]
    rows = (frame.reset_index(indexed) if indexed else frame).reset_index(drop=True)
    header = list(map(str, rows.columns))
    find_header([header])
    return Grid(header, rows)


def _read_parquet(path: Path, find_header: HeaderFinder) -> Grid:
    table = parquet.read_table(path)
    find_header([table.column_names])
    rows = pd.DataFrame(
        {
            position: column.cast(pa.large_string()).to_pandas()
            for position, column in enumerate(table.columns)
        }
    )
    rows.index += 1
    return Grid(table.column_names, rows)


def _read_workbook(path: Path, find_header: HeaderFinder) -> Grid:
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
        page = workbook.worksheets[0]
        # Some programs record the wrong extent.
        page.reset_dimensions()
        rows = pd.DataFrame([dict(enumerate(map(_as_shown, row))) for row in page.rows])
    rows.index += 1
    top = rows.head(ROWS_SEARCHED_FOR_HEADER).fillna("").to_numpy().tolist()
    position = find_header(top)
    return Grid(top[position], rows.iloc[position + 1 :])


def _as_shown(cell: ReadOnlyCell) -> str:
    """Keep the leading zeros that a number format puts before an id."""
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else unescape(str(cell.value))


def _read_delimited(path: Path, find_header: HeaderFinder) -> Grid:
    with TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig", newline="") as file:
        lines = list(islice(file, ROWS_SEARCHED_FOR_HEADER))
    readings = [_split(line, separator) for line in lines for separator in SEPARATORS]
    position = find_header(readings)
    titles, choice = divmod(position, len(SEPARATORS))
    header, separator = readings[position], SEPARATORS[choice]

    ragged: dict[int, list[str]] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[row.number] = _split(row.text, separator)
        return "skip"

    names = [str(column) for column in range(len(header))]
    table = arrow_csv.read_csv(
        path,
        # Only a single thread can tell a ragged row's number.
        arrow_csv.ReadOptions(use_threads=False, skip_rows=titles, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    rows = table.to_pandas()
    rows.index = pd.RangeIndex(titles + 1, titles + 1 + len(rows) + len(ragged)).drop(list(ragged))
    if ragged:
        rows = pd.concat([rows, _squared(path, ragged, names)]).sort_index()
    return Grid(header, rows.iloc[1:], separator)


def _squared(path: Path, ragged: dict[int, list[str]], names: list[str]) -> pd.DataFrame:
    """Accept rows that leave out, or add, empty cells at their end."""
    width = len(names)
    for number, cells in ragged.items():
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{path}, row {number}: {len(cells)} cells, under a header of {width}.\n"
                "Put quotes around any cell that holds the separator."
            )
    padded = [(cells + [""] * width)[:width] for cells in ragged.values()]
    return pd.DataFrame(padded, index=list(ragged), columns=names, dtype="str")


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator))
