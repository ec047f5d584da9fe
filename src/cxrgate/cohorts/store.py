"""Decoded, resized films, in a cache that is addressed by the hash of each source file."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray

from cxrgate.errors import InputError
from cxrgate.imaging import radiograph, tags
from cxrgate.imaging.radiograph import Fault, UnreadableFilmError
from cxrgate.io.files import hash_files
from cxrgate.runtime.progress import with_progress

FILMS_PER_COMMIT = 64
# Below this many, starting the workers takes longer than the work.
FILMS_WORTH_WORKERS = 200
SCHEMA = """
CREATE TABLE IF NOT EXISTS facts (sha256 TEXT PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS film (sha256 TEXT, size INT, pixels BLOB, PRIMARY KEY (sha256, size));
"""


@dataclass(frozen=True)
class Packed:
    """How many films had to be decoded, and the faults of those that could not be, by hash."""

    decoded: int
    faults: dict[str, Fault]


@dataclass(frozen=True)
class _Decoded:
    facts: dict[str, int | str]
    pixels: dict[int, bytes]


class PixelStore:
    """One SQLite file per version of the decoder. It may be deleted at any time."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        decoder = hash_files([Path(radiograph.__file__), Path(tags.__file__)])[:12]
        self._path = folder.absolute() / f"pixels-{decoder}.sqlite"
        self._connections: dict[int, sqlite3.Connection] = {}
        self._database.executescript(SCHEMA)

    @property
    def _database(self) -> sqlite3.Connection:
        """Give each process its own connection: a data loader's fork must not share one."""
        if os.getpid() not in self._connections:
            self._connections[os.getpid()] = sqlite3.connect(self._path, timeout=600)
        return self._connections[os.getpid()]

    def pack(self, files: Mapping[str, Path], sizes: Collection[int]) -> Packed:
        """Decode the files, keyed by hash, that are not stored yet at every one of these sizes."""
        missing = [digest for digest in files if not self._holds(digest, sizes)]
        # Processes, not threads: the DICOM codecs hold the interpreter's lock.
        workers = Parallel(-1 if len(missing) >= FILMS_WORTH_WORKERS else 1, return_as="generator")
        results = workers(delayed(_decode)(digest, files[digest], sizes) for digest in missing)
        results = with_progress(results, "Decoding films", total=len(missing))
        faults = {}
        with self._database:
            for count, (result, digest) in enumerate(zip(results, missing, strict=True), start=1):
                if isinstance(result, Fault):
                    faults[digest] = result
                else:
                    self._write(digest, result)
                if count % FILMS_PER_COMMIT == 0:
                    self._database.commit()
        return Packed(len(missing) - len(faults), faults)

    def read(self, digest: str, size: int) -> NDArray[np.uint8]:
        query = "SELECT pixels FROM film WHERE sha256 = ? AND size = ?"
        (pixels,) = self._database.execute(query, (digest, size)).fetchone()
        return np.frombuffer(pixels, np.uint8).reshape(size, size)

    def facts(self, digests: Iterable[str]) -> pd.DataFrame:
        """Give each film's width and height, and its kept DICOM tags."""
        query = "SELECT json FROM facts WHERE sha256 = ?"
        rows = (self._database.execute(query, (digest,)).fetchone() for digest in digests)
        return pd.DataFrame(json.loads(text) for (text,) in rows)

    def _holds(self, digest: str, sizes: Collection[int]) -> bool:
        stored = self._database.execute("SELECT size FROM film WHERE sha256 = ?", (digest,))
        return {size for (size,) in stored}.issuperset(sizes)

    def _write(self, digest: str, film: _Decoded) -> None:
        self._database.execute("REPLACE INTO facts VALUES (?, ?)", (digest, json.dumps(film.facts)))
        rows = [(digest, size, pixels) for size, pixels in film.pixels.items()]
        self._database.executemany("REPLACE INTO film VALUES (?, ?, ?)", rows)


def _decode(digest: str, path: Path, sizes: Collection[int]) -> _Decoded | Fault:
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != digest:
        raise InputError(f"{path} has changed since it was ingested. Run `dvc repro` again.")
    try:
        film, kept = radiograph.decode_radiograph(content, name=path)
    except UnreadableFilmError as error:
        return error.fault
    if film.min() == film.max():
        return Fault("blank")
    return _Decoded(
        {"width": film.shape[1], "height": film.shape[0], **kept},
        {size: radiograph.resize_for_model(film, size).tobytes() for size in sizes},
    )
