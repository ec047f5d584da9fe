"""Tables as people save them, in and out."""

from cxrgate.io.sheets.grid import NamedFrame, Table, TableSource, table_source
from cxrgate.io.sheets.sheet import Sheet, read_sheet
from cxrgate.io.sheets.writing import growing_sheet, write_sheet

__all__ = [
    "NamedFrame",
    "Sheet",
    "Table",
    "TableSource",
    "growing_sheet",
    "read_sheet",
    "table_source",
    "write_sheet",
]
