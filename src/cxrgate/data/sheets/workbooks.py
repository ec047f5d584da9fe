"""Excel's workbooks, read as Excel shows them.

The libraries that read both XLSX and XLS give bare values, in which an id has lost its zeros and
an error or an uncalculated formula is an empty cell. So each format has its own library.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from io import StringIO
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element
from zipfile import ZipFile

import openpyxl
import pandas as pd
import xlrd
from openpyxl.cell import ReadOnlyCell
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from cxrgate.data.sheets.grid import (
    INFLATED_BYTES,
    ROWS_SEARCHED_FOR_HEADER,
    WORKSHEET_CELLS,
    Grid,
    HeaderFinder,
    list_values,
)
from cxrgate.errors import InputError

UNCALCULATED = (
    "a formula has no stored result.\n"
    "Open the workbook in a spreadsheet program, recalculate it and save it."
)
MERGED_ACROSS = "a cell is merged across columns.\nUnmerge it, and give each column its own value."
# How a cell starts, without a namespace's prefix and with one.
CELL_TAGS = (b"<c ", b"<c>", b"<c/", b":c ", b":c>", b":c/")


@dataclass
class _Page:
    """A worksheet's cells as text. Rows are numbered from 1, and columns from 0."""

    rows: dict[int, dict[int, str]] = field(default_factory=dict)
    merged: list[tuple[range, range]] = field(default_factory=list)
    unreadable: dict[tuple[int, int], str] = field(default_factory=dict)

    def top(self) -> list[list[str]]:
        rows = (self.rows.get(1 + row, {}) for row in range(ROWS_SEARCHED_FOR_HEADER))
        return [[row.get(at, "") for at in range(max(row, default=-1) + 1)] for row in rows]


type _Pages = dict[str, Callable[[int | None], _Page]]
"""For each visible worksheet, a function that reads it up to a row, or whole."""


def read_workbook(path: Path, worksheet: str | None, find_header: HeaderFinder) -> Grid:
    """Read the worksheet of that name, or else the only visible one that has the columns."""
    with (_open_xls if path.suffix.lower() == ".xls" else _open_xlsx)(path) as pages:
        names = [_worksheet_named(path, worksheet, pages)] if worksheet else pages
        tops = {name: pages[name](ROWS_SEARCHED_FOR_HEADER).top() for name in names}
        name = next(iter(tops)) if worksheet else _choose_worksheet(path, tops, find_header)
        page = pages[name](None)
    position = find_header(tops[name])
    header, first_row = tops[name][position], position + 2
    # Only these are read, however far a stray cell or a merged range reaches.
    columns = [column for column, heading in enumerate(header) if heading.strip()]
    filled = {number for number, cells in page.rows.items() if any(cells.values())}
    filled |= {number for number, _ in page.unreadable}
    numbers = sorted(number for number in filled if number >= first_row)
    WORKSHEET_CELLS.enforce(len(numbers) * len(columns), path)
    _spread_merged_cells(page, numbers, columns)
    below = [page.rows[number] for number in numbers]
    # A workbook stores each text once, however many cells have it.
    INFLATED_BYTES.enforce(sum(sum(map(len, cells.values())) for cells in below), path)
    positions = {column: position for position, column in enumerate(columns)}
    return Grid(
        [header[column] for column in columns],
        pd.DataFrame(below, numbers, columns),
        worksheet=name if len(pages) > 1 else None,
        unreadable={
            (row, positions[column]): why
            for (row, column), why in page.unreadable.items()
            if row >= first_row and column in positions
        },
    )


def _worksheet_named(path: Path, wanted: str, pages: _Pages) -> str:
    for name in pages:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    raise InputError(
        f'{path} has no visible worksheet "{wanted}".\nName one of {list_values(pages)}.'
    )


def _choose_worksheet(
    path: Path, tops: dict[str, list[list[str]]], find_header: HeaderFinder
) -> str:
    def fits(top: Sequence[Sequence[str]]) -> bool:
        try:
            find_header(top)
        except InputError:
            return False
        return True

    if not (fitting := [name for name, top in tops.items() if fits(top)]):
        try:
            # Among all of their rows, the likeliest header gives the most useful message.
            find_header([row for top in tops.values() for row in top])
        except InputError as error:
            raise InputError(f"{error} Its visible worksheets: {list_values(tops)}.") from error
    if len(fitting) > 1:
        raise InputError(
            f"{path}: the worksheets {list_values(fitting)} could each be the table.\n"
            f'Name one after the file, as in "{path.name}#{fitting[0]}". '
            "If they are parts of one table, put their rows on one worksheet."
        )
    return fitting[0]


def _spread_merged_cells(page: _Page, table_rows: list[int], table_columns: list[int]) -> None:
    """Copy each merged cell's value, which only its first cell stores, to the table's others."""

    def within(span: range, ordered: list[int]) -> list[int]:
        return ordered[bisect_left(ordered, span.start) : bisect_left(ordered, span.stop)]

    for rows, columns in page.merged:
        value = page.rows.get(rows[0], {}).get(columns[0], "")
        # One that starts above the table is a title or a heading.
        if not (value and within(rows[:1], table_rows)):
            continue
        for row, column in product(within(rows, table_rows), within(columns, table_columns)):
            page.rows[row][column] = value
            if len(columns) > 1:
                page.unreadable[row, column] = MERGED_ACROSS


def _as_shown(value: object, number_format: str) -> str:
    """Keep the leading zeros that a number format puts before an id."""
    # Excel keeps 15 digits of a number, and turns the rest into zeros.
    if type(value) is int and value >= 10**15 and not value % 10:
        return f"{value:.14E}"
    if type(value) is int and re.fullmatch("0+", number_format):
        return str(value).zfill(len(number_format))
    return "" if value is None else str(value)


class _FormulaNotingParser(WorkSheetParser):
    """Mark the cells that hold formulas, which openpyxl's streaming reader hides."""

    def parse_cell(self, element: Element) -> dict[str, Any]:
        cell = super().parse_cell(element)
        cell["is_formula"] = element.find(FORMULA_TAG) is not None
        return cell


@contextmanager
def _open_xlsx(path: Path) -> Iterator[_Pages]:
    with ZipFile(path) as archive:
        _check_size(archive, path)
        # XlsxWriter stores 0 as every formula's result, and sets this for Excel to mend them.
        parts = (
            archive.read(name) for name in archive.namelist() if name.startswith("xl/workbook")
        )
        is_stale = any(re.search(rb'fullCalcOnLoad="(1|true)"', part) for part in parts)
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
        yield {
            sheet.title: partial(_read_xlsx_page, sheet, is_stale)
            for sheet in workbook.worksheets
            if sheet.sheet_state == "visible"
        }


def _check_size(archive: ZipFile, path: Path) -> None:
    """Count the bytes and the cells, which takes a fraction of the time that parsing them does."""
    # A part is never read past the size that it declares.
    INFLATED_BYTES.enforce(sum(part.file_size for part in archive.infolist()), path)
    for part in archive.infolist():
        if part.file_size > len("<c/>") * WORKSHEET_CELLS.most:
            with archive.open(part) as file:
                count = 0
                while piece := file.read(2**20):
                    count += sum(map(piece.count, CELL_TAGS))
                    WORKSHEET_CELLS.enforce(count, path)


def _read_xlsx_page(sheet: Any, is_stale: bool, last_row: int | None) -> _Page:
    page, workbook = _Page(), sheet.parent
    with sheet._get_source() as source:
        parser = _FormulaNotingParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
        )
        for number, cells in parser.parse():
            if last_row and number > last_row:
                return page
            row = page.rows[number] = {}
            for cell in cells:
                column, value = cell["column"] - 1, cell["value"]
                # A formula whose result is empty text has the type "str".
                is_missing = value is None and cell["data_type"] != "str"
                if cell.pop("is_formula") and (is_missing or (is_stale and value == 0)):
                    page.unreadable[number, column] = UNCALCULATED
                elif type(value) is int:
                    style = ReadOnlyCell(sheet, **cell).number_format if cell["style_id"] else ""
                    row[column] = _as_shown(value, style)
                elif value is not None:
                    row[column] = unescape(str(value))
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        rows = range(merged.min_row, merged.max_row + 1)
        page.merged.append((rows, range(merged.min_col - 1, merged.max_col)))
    return page


@contextmanager
def _open_xls(path: Path) -> Iterator[_Pages]:
    # Without a log of its own, it would print its warnings.
    with xlrd.open_workbook(
        str(path), StringIO(), formatting_info=True, ragged_rows=True
    ) as workbook:
        yield {
            sheet.name: partial(_read_xls_page, sheet)
            for sheet in workbook.sheets()
            if not sheet.visibility
        }


def _read_xls_page(sheet: Any, last_row: int | None) -> _Page:
    page, workbook = _Page(), sheet.book
    for row in range(min(sheet.nrows, last_row or sheet.nrows)):
        cells = page.rows[row + 1] = {}
        for column, cell in enumerate(sheet.row(row)):
            value = cell.value
            if cell.ctype == xlrd.XL_CELL_ERROR:
                value = xlrd.error_text_from_code[value]
            elif cell.ctype == xlrd.XL_CELL_DATE:
                value = xlrd.xldate_as_datetime(value, workbook.datemode)
            elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
                value = bool(value)
            elif cell.ctype == xlrd.XL_CELL_NUMBER and value.is_integer():
                value = int(value) if abs(value) < 2**53 else f"{value:.14E}"
            style = workbook.format_map.get(workbook.xf_list[cell.xf_index].format_key)
            cells[column] = _as_shown(value, style.format_str or "" if style else "")
    for top, bottom, left, right in sheet.merged_cells:
        page.merged.append((range(top + 1, bottom + 1), range(left, right)))
    return page
