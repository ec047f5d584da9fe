"""The record that `predict` and `listen` add to: which version said what of which film, and when.

It is one SQLite file, so a batch is in it whole or not at all, however the process ends. The CSV
and Parquet tables beside it are copies, which are made again whenever they differ from it.
"""

import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cxrgate.data.files import hash_file
from cxrgate.data.sheets.writing import append_to_sheet, growing_sheet
from cxrgate.data.tables import DETECTIONS, SCORES, Schema, conform
from cxrgate.deployment.calls import ModelSource
from cxrgate.deployment.predict import ABOUT, REJECTED, ScoredFilms
from cxrgate.deployment.pseudonyms import pseudonym
from cxrgate.errors import InputError
from cxrgate.migrations import results as earlier

log = logging.getLogger(__name__)

RECORD, OUTBOX, RECEIPTS = "record.db", "dicom", "sent.txt"
FORMAT_VERSION = 1
ROWS_AT_A_TIME = 20_000
SECONDS_TO_WAIT = 600

STAMP: Schema = {"scored_at": "str"}
FILM: Schema = dict.fromkeys(["image_id", "sha256", "model_version"], "str")
FILING: Schema = dict.fromkeys(
    ["accession_number", "study_instance_uid", "sop_instance_uid"], "str"
)
CALL: Schema = {"threshold": "float64", "decision": "Int8", "model_version": "str"}
TABLES: dict[str, Schema] = {
    "scores": {**SCORES, **CALL, **ABOUT, "note": "str", **STAMP},
    "detections": {**DETECTIONS, "model_version": "str", **ABOUT, "decision": "Int8", **STAMP},
    "rejected": {**REJECTED, "model_version": "str", **STAMP},
    "dicom": {**dict.fromkeys(["image_id", "report", "picture", "refusal"], "str"), **FILM},
    "sent": dict.fromkeys(
        ["uid", "pacs", "status", "sent_at", "model_version", "image_id", *FILING], "str"
    ),
}
WITH_PARQUET = ("scores", "detections")
SQL_TYPES = {"float64": "REAL", "Int8": "INTEGER"}
KEY = "image_id, sha256, model_version"
THIS_FILM = "image_id = ? AND sha256 = ? AND model_version = ?"
FILED_AS = ", ".join(["image_id", *FILING])
LAYOUT = (
    f"TABLE films (number INTEGER PRIMARY KEY, {KEY}, has_calls, patient_id, sop_instance_uid)",
    f"UNIQUE INDEX film ON films ({KEY})",
    "INDEX films_by_uid ON films (sop_instance_uid)",
    f"UNIQUE INDEX refusal ON rejected ({KEY})",
    f"UNIQUE INDEX listing ON dicom ({KEY}, report, refusal)",
    "UNIQUE INDEX receipt ON sent (uid, pacs)",
    # An object's hash is null once its file has been deleted for its age.
    f"TABLE objects (uid PRIMARY KEY, sha256, model_version, {FILED_AS},"
    " written_at, failures DEFAULT 0)",
    "TABLE versions (model_version PRIMARY KEY, bundle_sha256, study)",
    "TABLE copies (file PRIMARY KEY, last_row, size, modified)",
)


@dataclass(frozen=True)
class WaitingObject:
    """A DICOM result that a PACS has not yet acknowledged."""

    row: int
    path: Path
    sha256: str
    model_version: str


class ResultRecord:
    """A folder's record. Several processes may have it open, and each thread opens its own."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self.outbox, self._database = folder, folder / OUTBOX, database

    @classmethod
    @contextmanager
    def open(cls, folder: Path) -> Iterator[Self]:
        """Open the record in a folder, or start one with whatever results are there already."""
        if not (path := folder / RECORD).exists():
            # Before anything is written, since this refuses a folder of someone else's tables.
            earlier.earlier_tables(folder)
            folder.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, SECONDS_TO_WAIT, isolation_level=None)) as database:
            record = cls(folder, database)
            try:
                record._prepare()
            except sqlite3.DatabaseError as error:
                raise InputError(
                    f"{path} cannot be used: {error}.\nIf it is damaged, move it away, and it will "
                    "be made again from the tables beside it."
                ) from error
            yield record

    def has(self, image_id: str, sha256: str, version: str, *, with_calls: bool = False) -> bool:
        """Tell whether this version has scored this very file, and made calls if that is asked."""
        query = f"SELECT 1 FROM films WHERE {THIS_FILM} AND has_calls >= ?"
        return bool(self._all(query, image_id, sha256, version, with_calls))

    def knows_the_name(self, image_id: str) -> bool:
        return bool(self._all("SELECT 1 FROM films WHERE image_id = ? LIMIT 1", image_id))

    def number_of(self, image_id: str, sha256: str, version: str) -> int:
        """Give a scored film's place in the record, which never changes."""
        query = f"SELECT number FROM films WHERE {THIS_FILM}"
        return int(self._all(query, image_id, sha256, version)[0][0])

    def has_objects(self, image_id: str, sha256: str, version: str) -> bool:
        query = f"SELECT report, picture FROM dicom WHERE {THIS_FILM} AND report != ''"
        listed = self._all(query, image_id, sha256, version)
        return bool(listed) and all((self.outbox / name).exists() for name in listed[-1])

    def clashing(self, films: pd.DataFrame) -> set[str]:
        """Name the films whose UID a different file of the same patient has, under another name."""
        query = (
            "SELECT 1 FROM films WHERE sop_instance_uid = ? AND patient_id = ? AND image_id != ?"
            " AND sha256 != ? LIMIT 1"
        )
        rows = films[["sop_instance_uid", "patient_id", "image_id", "sha256"]].to_numpy()
        return {row[2] for row in rows if row[0] and self._all(query, *row)}

    def add(
        self, scored: ScoredFilms, source: ModelSource, listing: pd.DataFrame | None = None
    ) -> None:
        """Add a batch. What a version has said of a file stands, unless it made no calls then."""
        about = scored.images.set_index("image_id")[list(ABOUT)]
        stamp = {"model_version": source.version, "scored_at": _now()}
        scores = scored.scores.join(about, on="image_id").assign(**stamp)
        with self._transaction():
            study = source.study and str(source.study)
            values = source.version, source.bundle_sha256, study
            self._all("INSERT OR REPLACE INTO versions VALUES (?, ?, ?)", *values)
            new = self._enter_films(scores)
            self._insert("scores", scores[scores["image_id"].isin(new)])
            if (marks := scored.detections) is not None:
                is_shown = pd.Series(1, scored.boxes.index.unique(), "Int8")
                marks = marks.assign(decision=is_shown, **stamp).join(about, on="image_id")
                self._insert("detections", marks[marks["image_id"].isin(new)])
            self._insert("rejected", scored.rejected.assign(**stamp))
            if listing is not None:
                self._enter_objects(listing.join(about, on="image_id").assign(**stamp))
        self.update_tables()

    def _enter_films(self, scores: pd.DataFrame) -> list[str]:
        """Give the ids of the films whose rows are to be added."""
        columns = [*FILM, "patient_id", "sop_instance_uid"]
        with_calls = set(scores.loc[scores["decision"].notna(), "image_id"])
        new = []
        for *film, patient, uid in scores[columns].drop_duplicates().fillna("").to_numpy():
            has_calls = film[0] in with_calls
            if not self.has(*film):
                values = *film, has_calls, patient, uid
                self._all("INSERT INTO films VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)
            elif has_calls and not self.has(*film, with_calls=True):
                self._all(f"UPDATE films SET has_calls = 1 WHERE {THIS_FILM}", *film)
                for table in WITH_PARQUET:
                    self._all(f"DELETE FROM {table} WHERE {THIS_FILM}", *film)
                self._all("UPDATE copies SET last_row = NULL")
            else:
                continue
            new.append(film[0])
        return new

    def _enter_objects(self, listing: pd.DataFrame) -> None:
        self._insert("dicom", listing)
        query = (
            "INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO"
            " UPDATE SET sha256 = excluded.sha256, written_at = excluded.written_at"
        )
        columns = ["report", "picture", "model_version", "image_id", *FILING, "scored_at"]
        for report, picture, *film in listing.loc[listing["refusal"] == "", columns].to_numpy():
            for path in (self.outbox / report, self.outbox / picture):
                self._all(query, path.stem, hash_file(path), *film)

    def source_of(self, version: str) -> ModelSource:
        query = "SELECT bundle_sha256, study FROM versions WHERE model_version = ?"
        bundle, study = next(iter(self._all(query, version)), (None, None))
        return ModelSource(version, bundle, study and Path(study))

    def waiting_for(self, pacs: str, *, after: int = 0) -> list[WaitingObject]:
        """List the objects that a PACS has not had. Any that it has failed on come last."""
        query = (
            "SELECT rowid, uid, sha256, model_version FROM objects"
            " WHERE rowid > ? AND sha256 NOT NULL"
            " AND NOT EXISTS (SELECT 1 FROM sent WHERE uid = objects.uid AND pacs = ?)"
            " ORDER BY failures, rowid"
        )
        return [
            WaitingObject(row, self.outbox / f"{uid}.dcm", sha256, version)
            for row, uid, sha256, version in self._all(query, after, pacs)
        ]

    def note_failure(self, uid: str) -> None:
        self._all("UPDATE objects SET failures = failures + 1 WHERE uid = ?", uid)

    def note_delivery(self, uid: str, pacs: str, status: int) -> None:
        self._enter_delivery(uid, pacs, f"{status:04X}", _now())
        with (self.outbox / RECEIPTS).open("a") as receipts:
            receipts.write(f"{uid} {pacs}\n")

    def _enter_delivery(self, uid: str, pacs: str, status: str, time: str) -> None:
        query = (
            f"INSERT OR IGNORE INTO sent SELECT uid, ?, ?, ?, model_version, {FILED_AS}"
            " FROM objects WHERE uid = ?"
        )
        self._all(query, pacs, status, time, uid)

    def sent_by(self, versions: Sequence[str]) -> pd.DataFrame:
        query = f"SELECT * FROM sent WHERE model_version IN ({', '.join('?' * len(versions))})"
        return conform(self._all(query, *versions), TABLES["sent"])

    def versions_sent(self) -> list[str]:
        return [version for (version,) in self._all("SELECT DISTINCT model_version FROM sent")]

    def delete_delivered(self, *, before: datetime) -> None:
        """Delete the files of the old objects that a PACS has had. A picture shows its film."""
        old = "sha256 NOT NULL AND written_at <= ? AND uid IN (SELECT uid FROM sent)"
        with self._transaction():
            query = f"UPDATE objects SET sha256 = NULL WHERE {old} RETURNING uid"
            for (uid,) in self._all(query, _stamp(before)):
                (self.outbox / f"{uid}.dcm").unlink(missing_ok=True)

    def update_tables(self, *, parquet: bool = False) -> None:
        """Bring the CSV files up to date. Parquet must be written whole, so it is asked for."""
        with self._transaction():
            for name in TABLES:
                self._copy(name, self.folder / f"{name}.csv")
        for name in WITH_PARQUET if parquet else ():
            self._copy(name, self.folder / f"{name}.parquet")

    def _copy(self, name: str, path: Path) -> None:
        ((last,),) = self._all(f"SELECT coalesce(max(rowid), 0) FROM {name}")
        if not last and name != "rejected":
            return
        noted = self._all("SELECT last_row, size, modified FROM copies WHERE file = ?", path.name)
        copied, *fingerprint = noted[0] if noted else [None, *_fingerprint(path)]
        is_intact, is_sheet = fingerprint == _fingerprint(path), path.suffix == ".csv"
        if is_intact and copied == last:
            return
        can_grow, after = is_sheet and is_intact and copied is not None, copied or 0
        if not (
            can_grow and all(append_to_sheet(rows, path) for rows in self._rows(name, after, last))
        ):
            keeping = _keeping_edits(path) if is_sheet and not is_intact else nullcontext()
            with keeping, growing_sheet(path) as add:
                for rows in self._rows(name, 0, last):
                    add(rows)
        values = path.name, last, *_fingerprint(path)
        self._all("INSERT OR REPLACE INTO copies VALUES (?, ?, ?, ?)", *values)

    def _rows(self, name: str, after: int, last: int) -> Iterator[pd.DataFrame]:
        query = f"SELECT * FROM {name} WHERE rowid > ? AND rowid <= ?"
        for start in range(after, max(last, 1), ROWS_AT_A_TIME):
            yield conform(self._all(query, start, min(start + ROWS_AT_A_TIME, last)), TABLES[name])

    def _insert(self, name: str, table: pd.DataFrame) -> None:
        if table.empty:
            return
        rows = table.astype({"time": "str"}) if "time" in table else table
        cells = rows[list(TABLES[name])].to_numpy(object, copy=True)
        cells[pd.isna(cells)] = None
        query = f"INSERT OR IGNORE INTO {name} VALUES ({', '.join('?' * len(TABLES[name]))})"
        self._database.executemany(query, cells.tolist())

    def _prepare(self) -> None:
        if self._format_version() > FORMAT_VERSION:
            raise InputError(f"{self.folder / RECORD} comes from a newer cxrgate. Upgrade cxrgate.")
        with self._transaction():
            if self._format_version():
                return
            for name, schema in TABLES.items():
                columns = (f"{key} {SQL_TYPES.get(kind, 'TEXT')}" for key, kind in schema.items())
                self._all(f"CREATE TABLE {name} ({', '.join(columns)})")
            for part in LAYOUT:
                self._all(f"CREATE {part}")
            self._take_in_earlier_results()
            self._all(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _take_in_earlier_results(self) -> None:
        tables = {
            name: conform(table, TABLES[name])
            for name, table in earlier.earlier_tables(self.folder).items()
        }
        for name, table in tables.items():
            if "patient_id" in table:
                hashes = table["patient_id"].fillna("")
                table["patient_id"] = [pseudonym(h) if h.startswith("p") else h for h in hashes]
            self._insert(name, table)
        if "scores" in tables:
            self._enter_films(tables["scores"])
        for path, version in earlier.earlier_objects(self.outbox):
            uid, sha256 = path.stem, version and hash_file(path)
            query = (
                "INSERT INTO objects (uid, sha256, model_version, written_at) VALUES (?, ?, ?, ?)"
            )
            self._all(query, uid, sha256, version, _now())
        self._all(
            f"UPDATE objects SET ({FILED_AS}) = (SELECT {FILED_AS}"
            " FROM dicom JOIN scores USING (image_id) WHERE uid || '.dcm' IN (report, picture))"
        )
        for uid, pacs in earlier.earlier_receipts(self.outbox / RECEIPTS):
            self._enter_delivery(uid, pacs, "", "")

    def _format_version(self) -> int:
        return int(self._all("PRAGMA user_version")[0][0])

    def _all(self, query: str, *values: object) -> list[Any]:
        return self._database.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._all("BEGIN IMMEDIATE")
        with self._database:
            yield


@contextmanager
def _keeping_edits(path: Path) -> Iterator[None]:
    """Keep a table that is being made again, unless the new one starts with all of it."""
    kept = path.with_name(f"{path.stem}.edited-{datetime.now():%Y%m%d-%H%M%S-%f}.csv")
    if not path.exists():
        yield
        return
    path.rename(kept)
    yield
    with kept.open("rb") as old, path.open("rb") as new:
        is_covered = all(line == new.read(len(line)) for line in old)
    if is_covered:
        kept.unlink()
    else:
        log.warning(f"{path} had been edited, so it was made again. The edits are in {kept.name}.")


def _fingerprint(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else [-1, -1]


def _now() -> str:
    return _stamp(datetime.now(UTC))


def _stamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds")
