"""Tables for people to open."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from cxrgate.data.files import replacing

FORMULA_START = r"[=+\-@\t\r]"


def write_sheet(table: pd.DataFrame, path: Path, *, encoding: str = "utf-8") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    _defused(table).to_csv(path, index=False, encoding=encoding)


@contextmanager
def growing_sheet(path: Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Give a function that adds rows to a CSV or Parquet file, which appears only when whole."""
    with replacing(path) as partial, ExitStack() as closing:
        writers: list[ParquetWriter] = []

        def add_csv(rows: pd.DataFrame) -> None:
            _defused(rows).to_csv(partial, mode="a", header=not partial.exists(), index=False)

        def add_parquet(rows: pd.DataFrame) -> None:
            table = pa.Table.from_pandas(rows, preserve_index=False)
            if not writers:
                writers.append(closing.enter_context(ParquetWriter(partial, table.schema)))
            writers[0].write_table(table)

        yield add_parquet if path.suffix.lower() == ".parquet" else add_csv


def _defused(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    texts = {
        str(name): column.str.replace(f"^({FORMULA_START})", r"'\1", regex=True)
        for name, column in table.items()
        if isinstance(column.dtype, pd.StringDtype)
    }
    return table.assign(**texts)
