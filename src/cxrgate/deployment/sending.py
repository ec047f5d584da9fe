"""Send an outbox to a PACS by C-STORE. An object waits there until the PACS has acknowledged it."""

import re
import ssl
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from socket import IPPROTO_TCP, TCP_NODELAY
from typing import Self

from filelock import FileLock
from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.status import STATUS_WARNING, STORAGE_SERVICE_CLASS_STATUS, code_to_category

from cxrgate.data.sheets import list_values
from cxrgate.deployment.calls import ModelSource
from cxrgate.deployment.record import ResultRecord, WaitingObject
from cxrgate.errors import InputError

TITLE = r"[!-\[\]-~][ -\[\]-~]{0,15}"
ADDRESS = re.compile(rf"(?P<title>{TITLE})@(?P<host>[\w.-]+):(?P<port>\d{{1,5}})")
CLASSES = (uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage)
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
SECONDS_TO_ANSWER = 30
# The wait for an answer includes the transfer, and a large film's picture takes 30 MB.
SLOWEST_BYTES_PER_SECOND = 50_000
# It is not among C-STORE's statuses, but several servers answer so (PS3.7 C.5.8).
DUPLICATE = 0x0111
MOST_SILENCES_IN_A_ROW = 3
DAMAGED = "Damaged or missing, until its film is scored again with DICOM results"

type WhyWithheld = Callable[[ModelSource], str]
"""Says why a version's results may not be sent now, or gives an empty text."""


@dataclass(frozen=True)
class Tls:
    """PEM files: the authority that signed the other side's certificate, and our own, if any."""

    authority: Path | None = None
    certificate: Path | None = None
    key: Path | None = None

    def load_into[T: ssl.SSLContext](self, context: T) -> T:
        try:
            if self.certificate or self.key:
                context.load_cert_chain(self.certificate or "", self.key, password="")
            if self.authority:
                context.load_verify_locations(self.authority)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            files = ", ".join(map(str, filter(None, [self.authority, self.certificate, self.key])))
            raise InputError(
                f"{files}: TLS cannot be set up ({error}).\n"
                "Give PEM files, and a certificate's own key, with no password."
            ) from error
        return context

    def for_sending(self) -> ssl.SSLContext | None:
        if self == Tls():
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not self.authority:
            context.load_default_certs()
        return self.load_into(context)


@dataclass(frozen=True)
class Pacs:
    """Where results go, and the title by which it knows us."""

    title: str
    host: str
    port: int
    our_title: str
    tls: ssl.SSLContext | None = None

    @classmethod
    def at(cls, address: str, our_title: str, tls: Tls | None = None) -> Self:
        if not (parts := ADDRESS.fullmatch(address)) or not 0 < int(parts["port"]) < 2**16:
            raise InputError(f'"{address}" is no address of a PACS. Write AE_TITLE@HOST:PORT.')
        context = tls.for_sending() if tls else None
        return cls(parts["title"], parts["host"], int(parts["port"]), ae_title(our_title), context)

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"


def ae_title(text: str) -> str:
    if not re.fullmatch(TITLE, text):
        raise InputError(f'"{text}" is no AE title. Use 1 to 16 ASCII characters.')
    return text


def without_delay(event: Event) -> None:
    """Turn off Nagle's algorithm, which holds each of DICOM's short messages back for 40 ms."""
    event.assoc.dul.socket.socket.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)  # type: ignore[union-attr]


@dataclass
class Delivery:
    """What came of one pass over an outbox."""

    pacs: Pacs
    waiting: Sequence[WaitingObject]
    statuses: Counter[int] = field(default_factory=Counter)
    """How many objects the PACS took with each status."""
    faults: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Why objects were left, with their files' names where the fault is theirs."""

    @property
    def sent(self) -> int:
        return self.statuses.total()

    @property
    def warnings(self) -> list[str]:
        return [
            f"{self.pacs} stored {count:,} objects with the warning {status:04X} "
            f"({STORAGE_SERVICE_CLASS_STATUS.get(status, ('', 'unknown'))[1].lower()})."
            for status, count in sorted(self.statuses.items())
            if code_to_category(status) == STATUS_WARNING
        ]

    @property
    def complaints(self) -> list[str]:
        return [
            f"{fault}: {list_values(names)}." if names else f"{fault}."
            for fault, names in sorted(self.faults.items())
        ]

    def conclusion(self, folder: Path) -> str:
        """Say how much was sent, or raise InputError if any object was left."""
        if not self.faults:
            return "\n".join([f"{self.sent:,} objects sent to {self.pacs}.", *self.warnings])
        raise InputError(
            "\n".join([*self.complaints, *self.warnings])
            + f"\nIt took {self.sent:,} objects, and {len(self.waiting) - self.sent:,} wait in "
            f"{folder}. Once the cause is gone, run `cxrgate send {folder} --to {self.pacs}`."
        )


class _UnreachableError(Exception):
    """Says why no further object is worth trying."""


def send_outbox(
    record: ResultRecord,
    pacs: Pacs,
    why_withheld: WhyWithheld,
    *,
    after: int = 0,
    is_stopped: Callable[[], bool] = lambda: False,
) -> Delivery:
    """Send what this PACS has not had, and step over any object that it will not take.

    `after` leaves out the objects up to that row of the record.
    """
    record.outbox.mkdir(exist_ok=True)
    with FileLock(record.outbox / ".lock"):
        delivery = Delivery(pacs, record.waiting_for(str(pacs), after=after))
        sources = {waiting.model_version for waiting in delivery.waiting}
        source_of = {version: record.source_of(version) for version in sources}
        link = _Link(pacs)
        try:
            for waiting in delivery.waiting:
                if is_stopped():
                    break
                # Asked for each object, since a long queue may outlast its model's standing.
                if waiting.model_version and (
                    why := why_withheld(source_of[waiting.model_version])
                ):
                    delivery.faults[f"Results of {waiting.model_version} are withheld: {why}"] = []
                elif fault := _deliver(waiting, link, record, delivery):
                    delivery.faults[fault].append(waiting.path.name)
                    record.note_failure(waiting.path.stem)
        except _UnreachableError as error:
            delivery.faults[f"{pacs} {error}"] = []
        finally:
            link.close()
    if delivery.sent:
        record.update_tables()
    return delivery


def _deliver(
    waiting: WaitingObject, link: "_Link", record: ResultRecord, delivery: Delivery
) -> str:
    """Send one object, and give the fault if it was not taken."""
    content = waiting.path.read_bytes() if waiting.path.exists() else b""
    if sha256(content).hexdigest() != waiting.sha256:
        if waiting.path.exists():
            waiting.path.replace(waiting.path.with_suffix(".damaged"))
        return DAMAGED
    result = dcmread(BytesIO(content))
    if not link.accepts(result):
        return f"{link.pacs} does not accept {result.SOPClassUID.name}"
    if (status := link.store(result, len(content))) is None:
        return f"{link.pacs} stopped answering at"
    if status not in (0, DUPLICATE) and code_to_category(status) != STATUS_WARNING:
        return f"{link.pacs} answered with status {status:04X}"
    record.note_delivery(waiting.path.stem, str(link.pacs), status)
    delivery.statuses[status] += 1
    return ""


class _Link:
    """An association with a PACS, which is opened when it is needed, and again after an abort."""

    def __init__(self, pacs: Pacs) -> None:
        self.pacs, self._silences = pacs, 0
        self._association: Association | None = None

    def accepts(self, result: Dataset) -> bool:
        contexts = self._open().accepted_contexts
        return result.SOPClassUID in {context.abstract_syntax for context in contexts}

    def store(self, result: Dataset, size: int) -> int | None:
        """Give the PACS's status, or None if it gave none."""
        association = self._open()
        patience = SECONDS_TO_ANSWER + size / SLOWEST_BYTES_PER_SECOND
        association.dimse_timeout = association.network_timeout = patience
        try:
            status: int | None = association.send_c_store(result).get("Status")
        except RuntimeError:
            status = None
        self._silences = self._silences + 1 if status is None else 0
        if status is None:
            association.abort()
        return status

    def close(self) -> None:
        if self._association:
            self._association.release()

    def _open(self) -> Association:
        if self._association and self._association.is_established:
            return self._association
        if self._silences >= MOST_SILENCES_IN_A_ROW:
            raise _UnreachableError("keeps breaking off")
        pacs, entity = self.pacs, AE(self.pacs.our_title)
        entity.connection_timeout = SECONDS_TO_ANSWER
        for sop_class in CLASSES:
            entity.add_requested_context(sop_class, SYNTAXES)
        try:
            association = entity.associate(
                pacs.host,
                pacs.port,
                ae_title=pacs.title,
                tls_args=(pacs.tls, pacs.host) if pacs.tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, without_delay)],
            )
        except OSError as error:
            raise _UnreachableError(f"cannot be reached ({error})") from error
        if association.is_rejected or (
            association.rejected_contexts and not association.is_established
        ):
            raise _UnreachableError(f"refused the association from {pacs.our_title}")
        if not association.is_established:
            raise _UnreachableError("cannot be reached" + " by TLS" * bool(pacs.tls))
        self._association = association
        return association
