"""Admit a film that no cohort's table vouches for, or say why it gets no score."""

import hashlib
import logging
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset

from cxrgate.data.files import is_utf8
from cxrgate.data.tables import Schema
from cxrgate.imaging.faults import NAME_NOT_UTF8, Fault, UnreadableFilmError, blaming
from cxrgate.imaging.framing import Framing, Squares
from cxrgate.imaging.radiograph import from_header, screen_radiograph
from cxrgate.imaging.tags import IDENTIFIERS, age_of, identifiers_of, time_of

log = logging.getLogger(__name__)

# A 4,000 px square film of 16 bits takes 32 MB.
MAX_BYTES = 100_000_000
DESCRIPTION: Schema = dict.fromkeys(IDENTIFIERS, "str") | {
    "age": "float64",
    "time": "datetime64[us]",
    "sha256": "str",
}
INCOMPLETE = Fault("incomplete", "it ends in zeros, as a file does that is still being copied")
LONG_RUN = 1024
ROWS_COMPARED = 4

type Description = dict[str, object]


@dataclass(frozen=True)
class Admitted:
    """A film as the model takes it, and the size of its source."""

    pixels: Squares
    width: int
    height: int


def admit(content: bytes, framing: Framing, name: object = "A film") -> Admitted | Fault:
    """Decode a file as a model asks for it, or say why it gets no score."""
    if len(content) > MAX_BYTES:
        return Fault("too large", f"past the limit of {MAX_BYTES:,} bytes")
    film = screen_radiograph(content, keep_stored=framing.values == "stored")
    if isinstance(film, Fault):
        return film
    if content.endswith(bytes(LONG_RUN)) and from_header(content, _breaks_off):
        return INCOMPLETE
    if film.window_missed:
        log.warning(f"{name}: its window left too few grey levels, so its own range was stretched.")
    height, width = film.pixels.shape
    return Admitted(film.framed(framing), width=width, height=height)


def admit_file(path: Path, framing: Framing) -> tuple[Admitted | Fault, Description]:
    """Read a file once, so that its hash and its tags are of the bytes that were decoded."""
    if not is_utf8(str(path)):
        return NAME_NOT_UTF8, describe(b"")
    try:
        with blaming(path), path.open("rb") as file:
            content = file.read(min(path.stat().st_size, MAX_BYTES + 1))
    except UnreadableFilmError as error:
        return error.fault, describe(b"")
    return admit(content, framing, path), describe(content if len(content) <= MAX_BYTES else b"")


def describe(content: bytes) -> Description:
    """Give a file's `DESCRIPTION`. One that does not say when it was taken gets the present."""
    tags = from_header(
        content,
        lambda header: {**identifiers_of(header), "age": age_of(header), "time": time_of(header)},
    )
    digest = hashlib.sha256(content).hexdigest() if content else ""
    return tags | {"time": tags["time"] or datetime.now().replace(microsecond=0), "sha256": digest}


def _breaks_off(film: Dataset) -> bool:
    """Tell whether a film's stored pixels stop partway along a row, with only zeros after that.

    A copy onto a Windows share sets the file's size first, and then fills it. A collimated film may
    also end in zeros, but its last row is as long as those above it, or they taper.
    """
    if "PixelData" not in film or film["PixelData"].is_undefined_length:
        return False
    row_bytes = len(film.PixelData) // film.Rows
    rows = np.frombuffer(film.PixelData, np.uint8, film.Rows * row_bytes).reshape(film.Rows, -1)
    last_rows = rows[np.flatnonzero(rows.any(axis=1))[-ROWS_COMPARED - 1 :]]
    *above, last = (int(np.flatnonzero(row)[-1]) for row in last_rows)
    return bool(above) and min(above) - last > 2 * (max(above) - min(above)) + ROWS_COMPARED
