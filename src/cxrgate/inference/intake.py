"""Admit a film that no cohort's table vouches for, or say why it gets no score."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cxrgate.imaging.radiograph import (
    Fault,
    UnreadableFilmError,
    blaming,
    decode_radiograph,
    resize_for_model,
)
from cxrgate.imaging.tags import RULED_OUT

# A 4,000 px square film of 16 bits takes 32 MB.
MAX_BYTES = 100_000_000


@dataclass(frozen=True)
class Admitted:
    """A film as the model takes it, and the size of its source."""

    pixels: NDArray[np.uint8]
    width: int
    height: int


def admit(content: bytes, size: int) -> Admitted | Fault:
    if len(content) > MAX_BYTES:
        return Fault("too large", f"past the limit of {MAX_BYTES:,} bytes")
    try:
        film, kept = decode_radiograph(content, name="")
    except UnreadableFilmError as error:
        return error.fault
    for tag, rules_out, reason in RULED_OUT:
        if rules_out(kept.get(tag, "")):
            return Fault(reason, f"{tag} is {kept[tag]}")
    if film.min() == film.max():
        return Fault("blank")
    return Admitted(resize_for_model(film, size), width=film.shape[1], height=film.shape[0])


def admit_file(path: Path, size: int) -> Admitted | Fault:
    try:
        with blaming(path), path.open("rb") as file:
            content = file.read(min(path.stat().st_size, MAX_BYTES + 1))
    except UnreadableFilmError as error:
        return error.fault
    return admit(content, size)
