"""Where an interrupted training left off."""

import os
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from cxrgate.data.files import replacing
from cxrgate.errors import InputError
from cxrgate.runtime import ranks

type State = dict[str, Any]


@dataclass(frozen=True)
class Checkpoint:
    """One file, which each save replaces in one step, so that it is always whole."""

    path: Path
    key: str
    """A hash of the config, the data and the code. No other key's state is ever resumed."""
    seconds_between: float

    def load(self) -> State | None:
        state = None
        if ranks.is_first() and self.path.exists():
            try:
                saved = torch.load(self.path, map_location="cpu", weights_only=True)
            except (EOFError, OSError, RuntimeError, UnpicklingError) as error:
                raise InputError(f"{self.path} is damaged. Delete it to train afresh.") from error
            state = saved["state"] if saved["key"] == self.key else None
        return ranks.from_first(state)

    def save(self, state: State) -> None:
        # Through memory, since torch reports a full disk as an obscure fault of its zip writer.
        content = BytesIO()
        torch.save({"key": self.key, "state": state}, content)
        try:
            with replacing(self.path) as partial, partial.open("wb") as file:
                file.write(content.getbuffer())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written: {error.strerror}.\nFree some space and run "
                "`dvc repro` again. Training resumes from the last checkpoint that was saved."
            ) from error

    def discard(self) -> None:
        """Remove it, and whatever a kill in mid-save left beside it."""
        for path in (self.path, *self.path.parent.glob(f".{self.path.name}.*")):
            path.unlink(missing_ok=True)
