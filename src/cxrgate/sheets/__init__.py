"""Tables as people save them, in and out."""

from cxrgate.sheets.sheet import Sheet, read_sheet
from cxrgate.sheets.writing import growing_sheet, write_sheet

__all__ = ["Sheet", "growing_sheet", "read_sheet", "write_sheet"]
