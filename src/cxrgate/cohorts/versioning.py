"""Find the films that a study would read and DVC would not version."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from cxrgate.errors import InputError

log = logging.getLogger(__name__)


def refuse_linked_folders(source: Path) -> None:
    """DVC follows a link to a file, but not one to a folder, so it would miss a changed film."""
    inside = source.resolve()
    for parent, folders, _ in os.walk(source):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for folder in map(Path(parent).joinpath, sorted(folders)):
            if not folder.resolve().is_relative_to(inside):
                raise InputError(
                    f"{folder} is a link to a folder, and DVC does not version what is behind one."
                    "\nMove the folder to where the link is, or mount it there."
                )


def warn_of_films_outside(source: Path, films: Iterable[Path]) -> None:
    inside = f"{os.path.normpath(source)}{os.sep}"
    if outside := [film for film in films if not os.path.normpath(film).startswith(inside)]:
        log.warning(
            f"{len(outside):,} films, such as {outside[0]}, are outside {source}, so DVC will "
            "neither version them nor notice a change.\nMove them into that folder."
        )
