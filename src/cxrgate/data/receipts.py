"""Keep a command from erasing a file that it did not write, or that someone has since changed.

Each command notes the hashes of what it wrote in a hidden file beside its output. A name or a
layout would not do: a radiologist who corrects a table of labels changes neither.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cxrgate.data.files import hash_file
from cxrgate.errors import InputError
from cxrgate.migrations.outputs import written_before_receipts

RECEIPTS_FILE = ".cxrgate-receipts"


class _Receipt(NamedTuple):
    command: str
    file: str
    sha256: str


@contextmanager
def writing_outputs(command: str, files: Sequence[Path], *, once: bool = False) -> Iterator[None]:
    """Refuse to start unless each file is absent, empty, or just as this command left it.

    Args:
        command: The command's name, as in "label".
        files: All that the block may write or remove. The first is the main output, and the rest
            lie in its folder or below.
        once: Refuse even the command's own files, as when a copy may be out with a reader.
    """
    folder = files[0].parent
    known = {receipt for receipt in _read_receipts(folder) if receipt.command == command}
    names = {receipt.file for receipt in known}
    is_earlier = files[0].name not in names and written_before_receipts(command, files)
    for receipt in _receipts_for(command, files):
        if once:
            why = "exists"
        elif receipt in known or is_earlier:
            continue
        elif receipt.file in names:
            why = f"has changed since `cxrgate {command}` wrote it"
        else:
            why = f"is not known to come from `cxrgate {command}`"
        raise InputError(
            f"{folder / receipt.file} {why}, and may hold someone's work.\n"
            "Nothing was written. Send the output elsewhere, or move that file away."
        )
    try:
        yield
    finally:
        # Also after a failure, so that the next run may replace what this one left.
        if new := [receipt for receipt in _receipts_for(command, files) if receipt not in known]:
            # Appended in one write, since several commands may share a folder.
            with (folder / RECEIPTS_FILE).open("a") as receipts:
                receipts.write("".join(f"{json.dumps(receipt)}\n" for receipt in new))


def _receipts_for(command: str, files: Sequence[Path]) -> Iterator[_Receipt]:
    for path in files:
        if path.is_file() and path.stat().st_size:
            yield _Receipt(command, path.relative_to(files[0].parent).as_posix(), hash_file(path))


def _read_receipts(folder: Path) -> Iterator[_Receipt]:
    path = folder / RECEIPTS_FILE
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        # A damaged line vouches for nothing.
        with suppress(ValueError, TypeError):
            yield _Receipt(*map(str, json.loads(line)))
