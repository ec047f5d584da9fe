"""Content hashes, and the versioned JSON records that stages hand to each other."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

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


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a place to write to, which then takes the path's place in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Record(BaseModel):
    """A JSON file. Each subclass declares the `format_version` that it reads and writes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @property
    def sha256(self) -> str:
        """The hash of the file that `save` writes."""
        return hash_text(self._text())

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(self._text(), encoding="utf-8")

    def _text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"])) or "its JSON"
            raise InputError(
                f"{path} is damaged or comes from a newer cxrgate (see {field}).\n"
                "Restore it with `dvc checkout`, or upgrade cxrgate."
            ) from error
