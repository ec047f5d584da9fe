"""Content hashes, and the versioned JSON records that stages hand to each other."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from cxrgate.errors import InputError


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(paths: Iterable[Path]) -> str:
    """Hash the files' contents in the order given, so that moving them changes nothing."""
    return hashlib.sha256("".join(map(hash_file, paths)).encode()).hexdigest()


class Record(BaseModel):
    """A JSON file. Each subclass declares the `format_version` that it reads and writes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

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
