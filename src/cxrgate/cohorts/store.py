"""Decoded, resized films, in a cache that is addressed by the hash of each source file."""

import hashlib
import os
import sqlite3
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cxrgate.errors import InputError
from cxrgate.files import hash_file
from cxrgate.imaging import radiograph
from cxrgate.progress import with_progress

FILMS_PER_COMMIT = 64


class PixelStore:
    """One SQLite file per version of the decoder. It may be deleted at any time."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        decoder = hash_file(Path(radiograph.__file__))[:12]
        self._database = sqlite3.connect(folder / f"pixels-{decoder}.sqlite")
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS film"
            " (sha256 TEXT, size INTEGER, pixels BLOB, PRIMARY KEY (sha256, size))"
        )

    def pack(self, files: Mapping[str, Path], sizes: Collection[int]) -> int:
        """Decode the files, keyed by hash, that are not stored yet. Return how many there were."""
        missing = [
            (digest, path)
            for digest, path in files.items()
            if not all(self._holds(digest, size) for size in sizes)
        ]
        groups = list(batched(missing, FILMS_PER_COMMIT))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for group in with_progress(groups, "Packing batches of films", total=len(groups)):
                with self._database:
                    for rows in pool.map(_decode, *zip(*group, strict=True), repeat(sizes)):
                        self._database.executemany("REPLACE INTO film VALUES (?, ?, ?)", rows)
        return len(missing)

    def read(self, digest: str, size: int) -> NDArray[np.uint8]:
        query = "SELECT pixels FROM film WHERE sha256 = ? AND size = ?"
        (pixels,) = self._database.execute(query, (digest, size)).fetchone()
        return np.frombuffer(pixels, np.uint8).reshape(size, size)

    def _holds(self, digest: str, size: int) -> bool:
        query = "SELECT 1 FROM film WHERE sha256 = ? AND size = ?"
        return self._database.execute(query, (digest, size)).fetchone() is not None


def _decode(digest: str, path: Path, sizes: Collection[int]) -> list[tuple[str, int, bytes]]:
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != digest:
        raise InputError(f"{path} has changed since it was ingested. Run `dvc repro` again.")
    film = radiograph.decode_radiograph(content, name=str(path))
    return [(digest, size, radiograph.resize_for_model(film, size).tobytes()) for size in sizes]
