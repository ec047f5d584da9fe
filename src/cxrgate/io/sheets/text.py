"""A user's file as text."""

import logging
from pathlib import Path

import pyarrow as pa
from bs4 import UnicodeDammit

from cxrgate.errors import InputError

log = logging.getLogger(__name__)

WINDOWS = "windows-1252"


def read_text(path: Path) -> str:
    """Obey a byte-order mark, or else read UTF-8, or else Windows-1252. The file may be gzipped."""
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
