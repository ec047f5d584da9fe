"""Read CSV and TSV files, and other text that users saved."""

import csv
import logging
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import csv as arrow_csv

from cxrgate.data.sheets.grid import (
    CELLS,
    COLUMNS,
    INFLATED_BYTES,
    ROWS_SEARCHED_FOR_HEADER,
    Grid,
    HeaderFinder,
    list_rows,
)
from cxrgate.errors import InputError

log = logging.getLogger(__name__)

WINDOWS = "windows-1252"


def read_text(path: Path) -> str:
    """Read text by its byte-order mark, or else as UTF-8 or Windows-1252. It may be gzipped."""
    _check_inflated_size(path)
    with pa.input_stream(path) as file:
        # It tries these in order, where a statistical detector could misjudge valid UTF-8.
        decoded = UnicodeDammit(file.read(), user_encodings=["utf-8", WINDOWS])
    if not decoded.markup:
        return ""
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    is_known = (
        encoding.startswith(("utf-", WINDOWS)) and not decoded.contains_replacement_characters
    )
    if not is_known or "\0" in text:
        raise InputError(
            f"{path} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark.\n"
            "Save it again as UTF-8. For a table, XLSX will do too."
        )
    if encoding == WINDOWS:
        log.warning(
            f"{path} is not UTF-8, so it is read as Windows-1252 (Western European). "
            "If it is in another alphabet, save it as UTF-8."
        )
    return text


def _check_inflated_size(path: Path) -> None:
    """Measure a compressed file piece by piece, before any of it is kept."""
    with pa.input_stream(path) as file:
        size = 0
        while isinstance(file, pa.CompressedInputStream) and (piece := file.read(2**22)):
            INFLATED_BYTES.enforce(size := size + len(piece), path)


SEPARATORS = ",;\t|"
LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")
LINE_END = re.compile(r"\r\n|\r|\n")


def read_delimited(path: Path, find_header: HeaderFinder) -> Grid:
    text = read_text(path)
    lines = list(islice(LINE.finditer(text), ROWS_SEARCHED_FOR_HEADER))
    readings = [_as_header(line[0], separator) for line in lines for separator in SEPARATORS]
    position = find_header(readings)
    titles, choice = divmod(position, len(SEPARATORS))
    header, separator = readings[position], SEPARATORS[choice]
    text = text[lines[titles].start() :]
    COLUMNS.enforce(len(header), path)
    # Short and empty rows are filled out to the header's width.
    CELLS.enforce(len(header) * max(text.count("\n"), text.count("\r")), path)
    # A table that was pasted with its Markdown fence would end in a row of that.
    if titles and lines[titles - 1][0].startswith("```"):
        text = text.rstrip().removesuffix("```")
    if unclosed := [titles + row for row in _unclosed_quotes(text, separator, len(header))]:
        raise InputError(
            f"{path}, {list_rows(unclosed)}: a cell starts with a quote that is never closed "
            "there, so it would swallow the cells or rows after it.\n"
            'Close the quote or delete it. Inside a quoted cell, write a quote twice ("").'
        )

    ragged: dict[int, list[str]] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[titles + row.number] = _split(row.text, separator)
        return "skip"

    names = [str(column) for column in range(len(header))]
    table = arrow_csv.read_csv(
        pa.BufferReader(text.encode()),
        # Only a single thread can tell a ragged row's number.
        arrow_csv.ReadOptions(use_threads=False, column_names=names),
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


def _unclosed_quotes(text: str, separator: str, width: int) -> Iterator[int]:
    """Give the rows with a quote that opens a cell and doesn't close it. Arrow takes any."""
    if '"' not in text:
        return
    edge = rf"{re.escape(separator)}\r\n"
    closing = rf'" *+(?![^{edge}])'
    harmless = re.compile(
        rf'(?:[^"]++|(?<=[^{edge}])"'  # A quote within a cell is a plain character.
        rf'|"(?:[^"\r\n]++|"")*+{closing}'
        rf'|"[^"{edge}]*+"(?!"))*+'  # As in: "Small" effusion.
    )
    quoted = re.compile(rf'"(?:[^"]++|"")*+{closing}')
    row, start = 1, 0
    while (skipped := harmless.match(text, start)) and (opening := skipped.end()) < len(text):
        row += len(LINE_END.findall(text, start, opening))
        if (cell := quoted.match(text, opening)) and not _holds_rows(cell, separator, width):
            start = cell.end()
        else:
            yield row
            start = opening + 1


def _holds_rows(cell: re.Match[str], separator: str, width: int) -> bool:
    """Tell whether a later row's stray quote closed this one: each line then reads as a row."""
    text, start = cell.string, cell.start()
    while start and text[start - 1] not in "\r\n":
        start -= 1
    end = LINE_END.search(text, cell.end())
    lines = LINE_END.split(text[start : end.start() if end else None])
    first, *others = (line.split(separator) for line in lines if line.strip())
    if not others or any(len(cells) < width for cells in (first, *others)):
        return False
    # Prose has commas too, but no column of ids.
    return any(
        all(_are_alike_ids(first[column], cells[column]) for cells in others)
        for column in (*range(width), -1)
    )


def _are_alike_ids(first: str, second: str) -> bool:
    first, second = first.strip(' "'), second.strip(' "')
    if not all(re.fullmatch(r"\S*(\d\S*|\.[a-z]{3,5})", cell) for cell in (first, second)):
        return False
    return len(first) == len(second) or re.sub(r"\d+", "", first) == re.sub(r"\d+", "", second)


def _squared(path: Path, ragged: dict[int, list[str]], names: list[str]) -> pd.DataFrame:
    """Accept rows that leave out, or add, empty cells at their end."""
    width = len(names)
    if long := [row for row, cells in ragged.items() if any(map(str.strip, cells[width:]))]:
        others = f" Too long in all: {list_rows(long)}." if len(long) > 1 else ""
        raise InputError(
            f"{path}, row {long[0]}: {len(ragged[long[0]])} cells, under a header of {width}."
            f"{others}\nPut quotes around any cell that holds the separator, and give every "
            "column a heading (in R, write with row.names = FALSE)."
        )
    padded = [(cells + [""] * width)[:width] for cells in ragged.values()]
    return pd.DataFrame(padded, index=list(ragged), columns=names, dtype="str")


def _as_header(line: str, separator: str) -> list[str]:
    """Split a line into headings. One with a cell too long for the `csv` module has none."""
    try:
        return _split(line, separator)
    except csv.Error:
        return []


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator))
