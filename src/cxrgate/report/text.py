"""Tables of plain text, for Markdown and for the terminal. No cell is taken for markup."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

LOG_WIDTH = 140
INDENT = "    "


def escaped(text: str) -> str:
    """Escape text so that Markdown shows it as it is, within one cell or paragraph."""
    lines = (" ".join(line.split()) for line in text.splitlines())
    return "<br>".join(re.sub(r"([\\`*\[\]<>|&~#$]|\b_|_\b)", r"\\\1", line) for line in lines)


def as_command(command: str) -> str:
    """Set a command off from the paragraphs around it, on a terminal and in Markdown."""
    return INDENT + command


def markdown_paragraph(text: str) -> str:
    """Escape a paragraph, unless it is a command, which Markdown shows as it is."""
    return text if text.startswith(INDENT) and text.isprintable() else escaped(text)


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(escaped(str(cell)) for cell in line)} |" for line in lines)


@dataclass(frozen=True)
class TextTable:
    """A table that fits the terminal's width, or is plain text in any other log."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str | Text]]
    spaced: bool = False

    def __rich__(self) -> Table:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, leading=self.spaced)
        for heading in self.headings:
            # Folded, since an ellipsis would hide digits.
            table.add_column(Text(heading), overflow="fold")
        for row in self.rows:
            table.add_row(*(cell if isinstance(cell, Text) else Text(cell) for cell in row))
        return table

    def __str__(self) -> str:
        text = StringIO()
        Console(file=text, width=LOG_WIDTH, force_terminal=False, force_jupyter=False).print(self)
        return text.getvalue().rstrip("\n")


type Printout = Sequence[str | TextTable]
"""Lines and tables, in the order in which they are shown."""
