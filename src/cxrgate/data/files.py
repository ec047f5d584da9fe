"""Content hashes, and the versioned JSON records that stages hand to each other."""

import hashlib
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from cxrgate.errors import InputError


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def hash_files(paths: Iterable[Path]) -> str:
    """Hash the files' contents in the order given, so that moving them changes nothing."""
    return hash_text("".join(map(hash_file, paths)))


def is_dicom_file(path: Path) -> bool:
    """Tell whether a file has DICOM's prefix (PS3.10 7.1), whatever it is named."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def is_utf8(name: str) -> bool:
    return escaped(name) == name


def escaped(name: str) -> str:
    r"""Spell out the bytes of a file's name that are not UTF-8, which no table can hold.

    >>> print(escaped(os.fsdecode(b"r\xf6ntgen.png")))
    r\xf6ntgen.png
    """
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a place to write to, which then takes the path's place in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}.partial")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        # A failed write, as on a full disk, names no file.
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_durably(path: Path) -> Iterator[Path]:
    """Do as `replacing` does, and return only once the file would outlast a power cut."""
    with replacing(path) as partial:
        yield partial
        _flush(partial)
    _flush(path.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Record(BaseModel):
    """A JSON file. Each subclass declares the `format_version` that it reads and writes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @property
    def sha256(self) -> str:
        """The hash of the file that this was loaded from, or else of the one that `save` writes."""
        return hash_text(self._text)

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_bytes(self._text.encode())

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        if update:
            vars(copy).pop("_text", None)
        return copy

    @cached_property
    def _text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    @classmethod
    def load(cls, path: Path) -> Self:
        content = path.read_bytes()
        try:
            record = cls.model_validate_json(content)
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "value_error":
                raise InputError(f"{path} cannot be used: {first['ctx']['error']}") from error
            field = ".".join(map(str, first["loc"])) or "its JSON"
            raise InputError(
                f"{path} is damaged or comes from a newer cxrgate (see {field}).\n"
                "Restore it with `dvc checkout`, or upgrade cxrgate."
            ) from error
        # The ledger cites files by hash, and a later release would write its new defaults in.
        vars(record)["_text"] = content.decode()
        return record
