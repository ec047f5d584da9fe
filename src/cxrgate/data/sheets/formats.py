"""The forms in which a caller may give a table, and the reader for each."""

import csv
import re
import struct
import zlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import xlrd
from pyarrow import compute, parquet

from cxrgate.data.files import hash_file, hash_text
from cxrgate.data.sheets.delimited import read_delimited
from cxrgate.data.sheets.grid import CELLS, COLUMNS, PARQUET_BYTES, Grid, HeaderFinder
from cxrgate.errors import InputError

DAMAGED_WORKBOOK = (
    *(BadZipFile, zlib.error, ParseError, LookupError, struct.error),
    *(xlrd.XLRDError, xlrd.compdoc.CompDocError),
)
WITH_WORKSHEET = re.compile(r"(?i)(.+?\.xls[xm]?)#(.+)")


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


def file_and_worksheet(path: Path) -> tuple[Path, str | None]:
    """Split a table's path into its file and the worksheet that it names, if it names one.

    >>> file, worksheet = file_and_worksheet(Path("labels.xlsx#Q2 2026"))
    >>> file.name, worksheet
    ('labels.xlsx', 'Q2 2026')
    """
    if (named := WITH_WORKSHEET.fullmatch(path.name)) and not path.exists():
        return path.with_name(named[1]), named[2]
    return path, None


def file_of(path: Path) -> Path:
    """Give the file that holds a table, whose path may name a worksheet."""
    return file_and_worksheet(path)[0]


def hash_table(table: TableSource) -> str:
    """Hash a table's content. Two worksheets of one workbook have different hashes."""
    if isinstance(table, NamedFrame):
        return hash_text(table.frame.to_csv(index=any(table.frame.index.names)))
    file, worksheet = file_and_worksheet(table)
    return hash_text(f"{hash_file(file)}#{worksheet.casefold()}") if worksheet else hash_file(file)


def read_grid(path: TableSource, find_header: HeaderFinder) -> Grid:
    if isinstance(path, NamedFrame):
        return _read_frame(path.frame, find_header)
    path, worksheet = file_and_worksheet(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check its name and folder.")
    try:
        match path.suffix.lower():
            case ".parquet":
                return _read_parquet(path, find_header)
            case ".xlsx" | ".xlsm" | ".xls":
                # Every stage imports this module, and few have a use for openpyxl.
                from cxrgate.data.sheets.workbooks import read_workbook

                return read_workbook(path, worksheet, find_header)
            case _:
                return read_delimited(path, find_header)
    except (*DAMAGED_WORKBOOK, csv.Error, pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} cannot be read as a table: {str(error).strip()}\n"
            "Save it again as CSV UTF-8, TSV, XLSX or Parquet, with no password."
        ) from error


def _read_frame(frame: pd.DataFrame, find_header: HeaderFinder) -> Grid:
    # Ids are often the index, as after `pivot`.
    indexed = [name for name in frame.index.names if name is not None and name not in frame]
    rows = (frame.reset_index(indexed) if indexed else frame).reset_index(drop=True)
    header = list(map(str, rows.columns))
    find_header([header])
    return Grid(header, rows)


def _read_parquet(path: Path, find_header: HeaderFinder) -> Grid:
    stored = parquet.read_metadata(path)
    COLUMNS.enforce(stored.num_columns, path)
    CELLS.enforce(stored.num_columns * stored.num_rows, path)
    groups = map(stored.row_group, range(stored.num_row_groups))
    PARQUET_BYTES.enforce(sum(group.total_byte_size for group in groups), path)
    # As dictionaries, in which a text that is on a million rows is held once.
    table = parquet.read_table(path, read_dictionary=stored.schema.to_arrow_schema().names)
    PARQUET_BYTES.enforce(sum(map(_bytes_written_out, table.columns)), path)
    find_header([table.column_names])
    rows = pd.DataFrame(
        {
            position: column.cast(pa.large_string()).to_pandas()
            for position, column in enumerate(table.columns)
        }
    )
    rows.index += 1
    return Grid(table.column_names, rows)


def _bytes_written_out(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type):
        return column.nbytes
    lengths = (
        compute.binary_length(chunk.dictionary.cast(pa.large_string())).take(chunk.indices)
        for chunk in column.chunks
    )
    return sum(compute.sum(each, min_count=0).as_py() for each in lengths)
