"""Tables of plain text, for Markdown and for the terminal. No cell is taken for markup."""

import re
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

LOG_WIDTH = 140


def escaped(text: str) -> str:
    lines = (" ".join(line.split()) for line in text.splitlines())
    return "<br>".join(re.sub(r"([\\`*\[\]<>|&~#$]|\b_|_\b)", r"\\\1", line) for line in lines)


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(escaped(str(cell)) for cell in line)} |" for line in lines)


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str | Text]], *, spaced: bool = False
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, leading=spaced)
    for heading in headings:
        # Folded, since an ellipsis would hide digits.
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = LOG_WIDTH
    console.print(table)
