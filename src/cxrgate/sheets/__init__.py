"""Tables as people save them, in and out."""

from cxrgate.sheets.sheet import Sheet, read_sheet
from cxrgate.sheets.writing import write_sheet

__all__ = ["Sheet", "read_sheet", "write_sheet"]
