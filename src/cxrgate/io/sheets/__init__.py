"""Tables as people save them, in and out."""

from cxrgate.io.sheets.formats import NamedFrame, Table, TableSource, table_source
from cxrgate.io.sheets.messages import list_rows, list_values
from cxrgate.io.sheets.sheet import LABELS, MISSING, Sheet, read_sheet
from cxrgate.io.sheets.text import read_text
from cxrgate.io.sheets.writing import growing_sheet, write_sheet

__all__ = [
    "LABELS",
    "MISSING",
    "NamedFrame",
    "Sheet",
    "Table",
    "TableSource",
    "growing_sheet",
    "list_rows",
    "list_values",
    "read_sheet",
    "read_text",
    "table_source",
    "write_sheet",
]
