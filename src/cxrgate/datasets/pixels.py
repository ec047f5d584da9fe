"""Decoded, resized films: their cache, and a cohort together with its pixels."""

import hashlib
import json
import logging
import os
import sqlite3
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray

from cxrgate import imaging
from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_files, hash_text
from cxrgate.errors import InputError
from cxrgate.imaging.faults import Fault, UnreadableFilmError
from cxrgate.imaging.framing import WHOLE_FILM, Fit, Framing, GreyValues, Region, Squares
from cxrgate.imaging.surround import chest_mask
from cxrgate.runtime.progress import with_progress

log = logging.getLogger(__name__)

type Entries = dict[str, bytes]
"""A film's pixels under each framing's key, and under `FACTS` its facts as JSON."""

FACTS = "facts"
MEASURED = ["width", "height", "study", "window_missed", "orientation"]
FILMS_PER_COMMIT = 64
# Below this many, starting the workers takes longer than the work.
FILMS_WORTH_WORKERS = 200
# Each page is one system call. With the usual 4 KB, reading a film takes three times as long.
PAGE_BYTES = 16384
# SQLite checks its own structure, and not what it holds. Adler-32 takes a third of CRC-32's time.
SCHEMA = """
CREATE TABLE IF NOT EXISTS film
(sha256 TEXT, entry TEXT, checksum INT, content BLOB, PRIMARY KEY (sha256, entry))
"""
# A new file would meet these again. Any other error means that this one is damaged.
NOT_THE_FILES_FAULT = {
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM),
    *(sqlite3.SQLITE_READONLY, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL),
}


@dataclass(frozen=True)
class Packed:
    """How many films had to be decoded, and the faults of those that could not be, by hash."""

    decoded: int
    faults: dict[str, Fault]


class PixelStore:
    """One SQLite file per version of the decoder. If it is deleted or damaged, it is rebuilt."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder.absolute() / f"pixels-{_decoder_hash()[:12]}.sqlite"
        self._connections: dict[int, sqlite3.Connection] = {}
        self._inode: int | None = None
        self._files: dict[str, Path] = {}

    def pack(self, files: Mapping[str, Path], sizes: Collection[Framing | int]) -> Packed:
        """Decode the files, keyed by hash, that are not stored yet at every one of these sizes."""
        self._files |= files
        return self._mending(lambda: self._pack(files, set(map(Framing.of, sizes))))

    def read(self, digest: str, size: Framing | int) -> Squares:
        framing = Framing.of(size)
        return np.frombuffer(self._entry(digest, framing), framing.dtype).reshape(framing.size, -1)

    def facts(self, digests: Iterable[str]) -> pd.DataFrame:
        """Give what is `MEASURED` of each film, and its kept DICOM tags."""
        return pd.DataFrame(json.loads(self._entry(digest, None)) for digest in digests)

    @property
    def _database(self) -> sqlite3.Connection:
        """Give each process its own connection: a data loader's fork must not share one."""
        if os.getpid() not in self._connections:
            database = self._connections[os.getpid()] = sqlite3.connect(self._path, timeout=600)
            self._inode = self._path.stat().st_ino
            database.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            database.execute(SCHEMA)
        return self._connections[os.getpid()]

    def _pack(self, files: Mapping[str, Path], framings: Collection[Framing]) -> Packed:
        keys = set(map(_key, framings))
        missing = [digest for digest in files if not self._holds(digest, keys)]
        # Processes, not threads: the DICOM codecs hold the interpreter's lock.
        workers = Parallel(-1 if len(missing) >= FILMS_WORTH_WORKERS else 1, return_as="generator")
        results = workers(delayed(_decode)(digest, files[digest], framings) for digest in missing)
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

    def _entry(self, digest: str, framing: Framing | None) -> bytes:
        """Give a film's pixels or, with no framing, its facts."""
        key = _key(framing) if framing else FACTS

        def read_or_decode() -> bytes:
            query = "SELECT checksum, content FROM film WHERE sha256 = ? AND entry = ?"
            stored, content = self._database.execute(query, (digest, key)).fetchone() or (0, None)
            if isinstance(content, bytes) and zlib.adler32(content) == stored:
                return content
            entries = _decode(digest, self._files[digest], [framing] if framing else [])
            if isinstance(entries, Fault):
                raise UnreadableFilmError(self._files[digest], entries)
            with self._database:
                self._write(digest, entries)
            return entries[key]

        return self._mending(read_or_decode)

    def _holds(self, digest: str, keys: Collection[str]) -> bool:
        stored = self._database.execute("SELECT entry FROM film WHERE sha256 = ?", (digest,))
        return {key for (key,) in stored}.issuperset(keys)

    def _write(self, digest: str, entries: Entries) -> None:
        rows = [(digest, key, zlib.adler32(entry), entry) for key, entry in entries.items()]
        self._database.executemany("REPLACE INTO film VALUES (?, ?, ?, ?)", rows)

    def _mending[T](self, work: Callable[[], T], *, may_rebuild: bool = True) -> T:
        try:
            return work()
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            if not (may_rebuild and _is_damage(error)):
                raise InputError(
                    f"{self._path}: the pixel cache cannot be used ({error}).\n"
                    "Check that its disk has room and can be written to, and run the command again."
                ) from error
        self._discard()
        return self._mending(work, may_rebuild=False)

    def _discard(self) -> None:
        self._connections.pop(os.getpid()).close()
        # Another process may have met the damage first, and begun the new file.
        with suppress(FileNotFoundError):
            if self._path.stat().st_ino == self._inode:
                log.warning(f"{self._path} is damaged. Its films will be decoded again.")
                self._path.unlink()


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    # An error that Python raises over a garbled value has no code.
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
    return code == sqlite3.SQLITE_READONLY_DBMOVED or code & 0xFF not in NOT_THE_FILES_FAULT


def _decoder_hash() -> str:
    """Hash the decoder: all of `imaging`, so that no module is forgotten, and its libraries."""
    modules = [*sorted(Path(imaging.__file__).parent.glob("*.py")), Path(__file__)]
    return hash_text(f"{hash_files(modules)} {version('pydicom')} {version('pillow')}")


def _key(framing: Framing) -> str:
    return f"{framing.size} {framing.fit} {framing.values}"


def _decode(digest: str, path: Path, framings: Collection[Framing]) -> Entries | Fault:
    # Here, so that reading cached films, or labels alone, loads no codec.
    from cxrgate.imaging import radiograph

    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != digest:
        raise InputError(f"{path} has changed since it was ingested. Run `dvc repro` again.")
    keep_stored = any(framing.values == "stored" for framing in framings)
    if isinstance(film := radiograph.screen_radiograph(content, keep_stored=keep_stored), Fault):
        return film
    height, width = film.pixels.shape
    measured = width, height, film.study, film.window_missed, film.orientation.code
    facts = dict(zip(MEASURED, measured, strict=True))
    resized = {_key(framing): film.framed(framing).tobytes() for framing in framings}
    return {FACTS: json.dumps(facts | film.tags).encode(), **resized}


def source_files(cohort: Cohort) -> dict[str, Path]:
    """Locate each film that is here, by its hash."""
    here = replace(cohort, images=cohort.images[cohort.images["sha256"] != ""])
    return dict(zip(here.images["sha256"], here.film_paths(), strict=True))


def pack_or_refuse(
    store: PixelStore, files: Mapping[str, Path], sizes: Collection[Framing | int]
) -> int:
    """Pack films that ingest could read, as another machine's codecs may not. Count the new."""
    packed = store.pack(files, sizes)
    for digest, fault in packed.faults.items():
        raise InputError(
            f"{files[digest]}: {fault}. It was kept when its cohort was ingested, by another "
            "release or with other codecs.\nIngest the cohort again, or install those codecs."
        )
    return packed.decoded


@dataclass(frozen=True)
class ImageDataset:
    """A cohort, with its films in one `Framing`."""

    cohort: Cohort
    store: PixelStore
    size: int
    _: KW_ONLY
    fit: Fit = "squash"
    values: GreyValues = "displayed"

    @classmethod
    def packed(cls, cohort: Cohort, store: PixelStore, size: Framing | int) -> Self:
        # DVC doesn't track the store, so after `dvc pull` the pack stage may never have run here.
        files = dict(zip(cohort.images["sha256"], cohort.film_paths(), strict=True))
        pack_or_refuse(store, files, [framing := Framing.of(size)])
        return cls(cohort, store, framing.size, fit=framing.fit, values=framing.values)

    @property
    def framing(self) -> Framing:
        return Framing(self.size, self.fit, self.values)

    def region(self, row: int) -> Region:
        """Give the part of a film that its square shows."""
        if self.fit == "squash":
            return WHOLE_FILM
        film = self.cohort.images.iloc[row]
        return self.framing.region(int(film["width"]), int(film["height"]))

    def __len__(self) -> int:
        return len(self.cohort.images)

    def in_splits(self, *splits: str) -> Self:
        return replace(self, cohort=self.cohort.in_splits(*splits))

    def pixels(self, rows: Iterable[int]) -> Squares:
        """Stack the films in these rows of the images table, as (films, size, size)."""
        digests = self.cohort.images["sha256"].iloc[list(rows)]
        framing = self.framing
        films = (self.store.read(digest, framing) for digest in digests)
        return np.fromiter(films, np.dtype((framing.dtype, (self.size, self.size))), len(digests))


@dataclass(frozen=True)
class WithSwappedSurrounds(ImageDataset):
    @classmethod
    def of(cls, films: ImageDataset) -> Self:
        return cls(films.cohort, films.store, films.size, fit=films.fit, values=films.values)

    def pixels(self, rows: Iterable[int]) -> Squares:
        rows = list(rows)
        own, strangers = super().pixels(rows), super().pixels(self._donors[rows])
        regions = [(self.region(row), self.region(self._donors[row])) for row in rows]
        masks = {region: chest_mask(self.size, region) for region in set(chain(*regions))}
        # Where the two films differ in shape, the stranger's chest must not come over either.
        return np.where([masks[ours] | masks[theirs] for ours, theirs in regions], own, strangers)

    @cached_property
    def _donors(self) -> NDArray[np.intp]:
        """Give each film the next one in the order of their hashes, which knows no label."""
        order = np.argsort(self.cohort.images["sha256"].to_numpy())
        return np.roll(order, -1)[np.argsort(order)]
