"""Send an outbox to a PACS by C-STORE. An object waits there until the PACS has acknowledged it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock
from pydicom import dcmread, uid
from pynetdicom import AE
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from cxrgate.errors import InputError

OUTBOX, OBJECTS, RECEIPTS = "dicom", "2.25.*.dcm", "sent.txt"
TITLE = r"[!-\[\]-~][ -\[\]-~]{0,15}"
ADDRESS = re.compile(rf"(?P<title>{TITLE})@(?P<host>[\w.-]+):(?P<port>\d{{1,5}})")
CLASSES = (uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage)
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
SECONDS_TO_CONNECT = 30


@dataclass(frozen=True)
class Pacs:
    title: str
    host: str
    port: int
    our_title: str

    @classmethod
    def at(cls, address: str, our_title: str) -> Self:
        if not (parts := ADDRESS.fullmatch(address)) or not 0 < int(parts["port"]) < 2**16:
            raise InputError(f'"{address}" is no address of a PACS. Write AE_TITLE@HOST:PORT.')
        if not re.fullmatch(TITLE, our_title):
            raise InputError(f'"{our_title}" is no AE title. Use 1 to 16 ASCII characters.')
        return cls(parts["title"], parts["host"], int(parts["port"]), our_title)

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"


def send_outbox(folder: Path, pacs: Pacs) -> str:
    """Send what `predict` left in a folder and this PACS has not had, and say how much it was."""
    if not (outbox := folder / OUTBOX).is_dir():
        raise InputError(
            f"{folder} has no DICOM results. Write them with `cxrgate predict --dicom`."
        )
    with FileLock(outbox / ".lock"), (outbox / RECEIPTS).open("a+", buffering=1) as receipts:
        receipts.seek(0)
        acknowledged, files = set(receipts.read().splitlines()), sorted(outbox.glob(OBJECTS))
        waiting = [path for path in files if f"{path.stem} {pacs}" not in acknowledged]
        sent, faults = 0, set()
        for outcome in _stored(waiting, pacs) if waiting else ():
            if isinstance(outcome, Path):
                receipts.write(f"{outcome.stem} {pacs}\n")
                sent += 1
            else:
                faults.add(outcome)
    if faults:
        raise InputError(
            f"{pacs} {', and '.join(sorted(faults))}. It took {sent:,} objects, and "
            f"{len(waiting) - sent:,} wait in {outbox}.\n"
            f"Send them later with `cxrgate send {folder} --to {pacs}`."
        )
    return f"{sent:,} objects sent to {pacs}, which had taken {len(files) - sent:,} before."


def _stored(files: Sequence[Path], pacs: Pacs) -> Iterator[Path | str]:
    """Give each file that the PACS took, and words for each fault."""
    entity = AE(pacs.our_title)
    entity.connection_timeout = SECONDS_TO_CONNECT
    for sop_class in CLASSES:
        entity.add_requested_context(sop_class, SYNTAXES)
    try:
        association = entity.associate(pacs.host, pacs.port, ae_title=pacs.title)
    except OSError as error:
        yield f"cannot be reached ({error})"
        return
    if not association.is_established:
        refused = association.is_rejected or association.rejected_contexts
        yield f"refused the association from {pacs.our_title}" if refused else "cannot be reached"
        return
    try:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        for path in files:
            if (result := dcmread(path)).SOPClassUID not in accepted:
                yield f"does not accept {result.SOPClassUID.name}"
                continue
            try:
                status = association.send_c_store(result).get("Status")
            except RuntimeError:
                status = None
            if status is None:
                yield "stopped answering"
                return
            is_stored = code_to_category(status) in (STATUS_SUCCESS, STATUS_WARNING)
            yield path if is_stored else f"answered with status {status:04X}"
    finally:
        association.release()
