"""Tables as people save them, in and out."""

from cxrgate.data.sheets.delimited import read_text
from cxrgate.data.sheets.formats import (
    NamedFrame,
    Table,
    TableSource,
    file_of,
    hash_table,
    table_source,
)
from cxrgate.data.sheets.grid import list_rows, list_values
from cxrgate.data.sheets.sheet import LABELS, MISSING, Sheet, read_sheet
from cxrgate.data.sheets.writing import growing_sheet, write_sheet

__all__ = [
    "LABELS",
    "MISSING",
    "NamedFrame",
    "Sheet",
    "Table",
    "TableSource",
    "file_of",
    "growing_sheet",
    "hash_table",
    "list_rows",
    "list_values",
    "read_sheet",
    "read_text",
    "table_source",
    "write_sheet",
]
