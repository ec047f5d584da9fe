"""Tables for people to open."""

import codecs
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from cxrgate.data.files import replacing

FORMULA_START = r"[=+\-@\t\r]"
WITH_MARK = "utf-8-sig"


def write_sheet(table: pd.DataFrame, path: Path, *, encoding: str | None = None) -> None:
    """Write a CSV file that is safe to open in a spreadsheet, and shows its accents there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _defused(table).to_csv(path, index=False, encoding=encoding or _encoding_for(table))


def append_to_sheet(rows: pd.DataFrame, path: Path) -> bool:
    """Add rows to a CSV file in one write. Return False if its encoding does not allow that."""
    with path.open("rb+") as file:
        if _encoding_for(rows) == WITH_MARK and file.read(3) != codecs.BOM_UTF8:
            return False
        file.seek(0, os.SEEK_END)
        file.write(_defused(rows).to_csv(index=False, header=False).encode())
    return True


@contextmanager
def growing_sheet(path: Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Give a function that adds rows to a CSV or Parquet file, which appears only when whole."""
    with replacing(path) as partial, ExitStack() as closing:
        writers: list[ParquetWriter] = []
        encodings: set[str] = set()

        def add_csv(rows: pd.DataFrame) -> None:
            encodings.add(_encoding_for(rows))
            _defused(rows).to_csv(partial, mode="a", header=not partial.exists(), index=False)

        def add_parquet(rows: pd.DataFrame) -> None:
            table = pa.Table.from_pandas(rows, preserve_index=False)
            if not writers:
                writers.append(closing.enter_context(ParquetWriter(partial, table.schema)))
            writers[0].write_table(table)

        yield add_parquet if path.suffix.lower() == ".parquet" else add_csv
        if WITH_MARK in encodings:
            with replacing(partial) as marked, marked.open("wb") as file, partial.open("rb") as old:
                file.write(codecs.BOM_UTF8)
                shutil.copyfileobj(old, file)


def _encoding_for(table: pd.DataFrame) -> str:
    """Choose UTF-8, with a byte-order mark unless the table is all ASCII.

    Without the mark, Excel on Windows garbles accents. With it, some programs misread the first
    heading, so it is left out where it does nothing.
    """
    texts = table.select_dtypes(["str", "object", "category"])
    columns = [table.columns.to_series(), *(column for _, column in texts.items())]
    is_ascii = all(column.dropna().astype("str").str.isascii().all() for column in columns)
    return "utf-8" if is_ascii else WITH_MARK


def _defused(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    texts = {
        str(name): column.str.replace(f"^({FORMULA_START})", r"'\1", regex=True)
        for name, column in table.items()
        if isinstance(column.dtype, pd.StringDtype)
    }
    return table.assign(**texts)
