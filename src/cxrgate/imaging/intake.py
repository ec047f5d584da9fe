"""Admit a film that no cohort's table vouches for, or say why it gets no score."""

import hashlib
import logging
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cxrgate.data.files import is_utf8
from cxrgate.data.tables import Schema
from cxrgate.imaging.faults import NAME_NOT_UTF8, Fault, UnreadableFilmError, blaming
from cxrgate.imaging.radiograph import from_header, resize_for_model, screen_radiograph
from cxrgate.imaging.tags import IDENTIFIERS, identifiers_of, time_of

log = logging.getLogger(__name__)

# A 4,000 px square film of 16 bits takes 32 MB.
MAX_BYTES = 100_000_000
DESCRIPTION: Schema = dict.fromkeys(IDENTIFIERS, "str") | {
    "time": "datetime64[us]",
    "sha256": "str",
}

type Description = dict[str, object]


@dataclass(frozen=True)
class Admitted:
    """A film as the model takes it, and the size of its source."""

    pixels: NDArray[np.uint8]
    width: int
    height: int


def admit(content: bytes, size: int, name: object = "A film") -> Admitted | Fault:
    if len(content) > MAX_BYTES:
        return Fault("too large", f"past the limit of {MAX_BYTES:,} bytes")
    if isinstance(film := screen_radiograph(content), Fault):
        return film
    if film.window_missed:
        log.warning(f"{name}: its window left too few grey levels, so its own range was stretched.")
    height, width = film.pixels.shape
    return Admitted(resize_for_model(film.pixels, size), width=width, height=height)


def admit_file(path: Path, size: int) -> tuple[Admitted | Fault, Description]:
    if not is_utf8(str(path)):
        return NAME_NOT_UTF8, _described(b"")
    try:
        with blaming(path), path.open("rb") as file:
            content = file.read(min(path.stat().st_size, MAX_BYTES + 1))
    except UnreadableFilmError as error:
        return error.fault, _described(b"")
    return admit(content, size, path), _described(content if len(content) <= MAX_BYTES else b"")


def _described(content: bytes) -> Description:
    """A file that doesn't say when it was taken gets the present time."""
    identifiers, time = from_header(content, lambda tags: (identifiers_of(tags), time_of(tags)))
    digest = hashlib.sha256(content).hexdigest() if content else ""
    return {**identifiers, "time": time or datetime.now().replace(microsecond=0), "sha256": digest}
