"""CSV for people to open."""

from pathlib import Path

import pandas as pd


def write_sheet(table: pd.DataFrame, path: Path) -> None:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    defused = {
        str(name): column.str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
        for name, column in table.items()
        if isinstance(column.dtype, pd.StringDtype)
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    table.assign(**defused).to_csv(path, index=False)
