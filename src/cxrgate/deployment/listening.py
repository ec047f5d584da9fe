"""Receive films by C-STORE, score them and send the results on, with nobody watching.

The three jobs meet only on disk. A film is acknowledged once it is in `films/waiting`, and leaves
that folder once it is in the record. A result waits in the outbox until the PACS has taken it. So
the process may be killed at any moment, and the next one carries on. If it is a film that kills
it, by crashing a decoder, `films/decoding` tells the next one which.
"""

import hashlib
import logging
import re
import shutil
import socket
import sqlite3
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout
from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from cxrgate.data.files import replacing_durably
from cxrgate.deployment.calls import Permission, RegisteredModel, approval_of, source_of
from cxrgate.deployment.outputs import save_results
from cxrgate.deployment.predict import Opened, ScoredFilms, score_opened
from cxrgate.deployment.record import ResultRecord
from cxrgate.deployment.sending import Pacs, Tls, WhyWithheld, send_outbox, without_delay
from cxrgate.errors import InputError
from cxrgate.imaging.faults import Fault
from cxrgate.imaging.framing import Framing
from cxrgate.imaging.intake import MAX_BYTES, admit_file, describe
from cxrgate.models.model import Model, framing_of

log = logging.getLogger(__name__)

CLASSES = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.SecondaryCaptureImageStorage,
)
# In the order of preference, so a sender that offers both is never asked for the lossy one.
SYNTAXES = [
    *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian),
    *(uid.DeflatedExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLossless),
    *(uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL),
    *(uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K, uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit),
]
STORED, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
WAITING, DECODING, SCORED = "films/waiting", "films/decoding", "films/scored"
FILMS_AT_A_TIME, MOST_ASSOCIATIONS = 64, 16
# A film is taken only with this much room left, so that those that wait can still get results.
ROOM_IN_FILMS = 20
SECONDS_IDLE, SECONDS_TO_RETRY, SECONDS_TO_SHAKE_HANDS, SECONDS_BETWEEN_PURGES = 1, 5, 5, 600
# The Parquet files are written whole, so their turn comes less often as they grow.
PARQUET_SHARE_OF_TIME = 0.02
SILENT = Permission("the model runs silently beside the champion")
MODEL_FAILED = Fault("the model failed")
# One may be a kill or a power cut, which came while a sound film was being decoded.
MOST_CRASHES = 2
DECODER_CRASHED = Fault("the decoder crashed", "the listener died twice while decoding it")
DISK_FAULTS = (OSError, sqlite3.OperationalError)

type CurrentModel = Callable[[], Model | None]
"""Gives the model to use now, or None while there is none."""


@dataclass(frozen=True)
class Reception:
    """Where films come in, and from whom. With no `callers`, any AE title may send."""

    host: str
    port: int
    title: str
    callers: Sequence[str] = ()
    tls: Tls | None = None
    max_bytes: int = MAX_BYTES


class _ServerContext(ssl.SSLContext):
    def wrap_socket(self, sock: socket.socket, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        """Limit the handshake's time. It runs in the one thread that accepts every connection."""
        sock.settimeout(SECONDS_TO_SHAKE_HANDS)
        secured = super().wrap_socket(sock, *args, **kwargs)
        secured.settimeout(None)
        return secured


@contextmanager
def receiving(reception: Reception, waiting: Path, arrived: threading.Event) -> Iterator[int]:
    """Store each film that is sent in `waiting`, from other threads. Give the port."""
    received: Counter[Association] = Counter()

    def count(event: Event) -> None:
        # A film is held in memory until it is whole, so an endless one must be cut off.
        received[event.assoc] += len(event.data)
        if received[event.assoc] > 2 * reception.max_bytes + 2**20:
            log.warning(f"{event.assoc.requestor.ae_title} was cut off: its film is too large.")
            event.assoc.dul.socket.close()  # type: ignore[union-attr]

    def store(event: Event) -> int:
        del received[event.assoc]
        content, caller = event.encoded_dataset(), event.assoc.requestor.ae_title
        instance = str(cast(C_STORE, event.request).AffectedSOPInstanceUID)
        if not re.fullmatch(r"\d[\d.]{0,63}", instance):
            log.warning(f"A film from {caller} was refused: its SOPInstanceUID is no UID.")
            return CANNOT_UNDERSTAND
        if len(content) > reception.max_bytes:
            log.warning(f"A film from {caller} was refused: it has {len(content):,} bytes.")
            return CANNOT_UNDERSTAND
        try:
            if shutil.disk_usage(waiting).free < ROOM_IN_FILMS * len(content):
                raise OSError("the disk is nearly full")
            name = f"{instance}_{hashlib.sha256(content).hexdigest()}.dcm"
            with replacing_durably(waiting / name) as partial:
                partial.write_bytes(content)
        except OSError as error:
            log.warning(f"A film from {caller} was refused: {error.strerror or error}.")
            return OUT_OF_RESOURCES
        arrived.set()
        return STORED

    entity = AE(reception.title)
    entity.require_calling_aet = list(reception.callers)
    entity.maximum_associations, entity.maximum_pdu_size = MOST_ASSOCIATIONS, 2**17
    entity.add_supported_context(Verification)
    for sop_class in CLASSES:
        entity.add_supported_context(sop_class, SYNTAXES)
    handlers: list[Any] = [
        (evt.EVT_CONN_OPEN, without_delay),
        (evt.EVT_DATA_RECV, count),
        (evt.EVT_C_STORE, store),
        (evt.EVT_CONN_CLOSE, lambda event: received.pop(event.assoc, None)),
    ]
    tls = reception.tls
    context = tls.load_into(_ServerContext(ssl.PROTOCOL_TLS_SERVER)) if tls else None
    address = reception.host, reception.port
    try:
        server = entity.start_server(address, False, context, evt_handlers=handlers)
    except OSError as error:
        raise InputError(
            f"{reception.host}:{reception.port} cannot be listened on: {error.strerror}.\n"
            "Give a free port, and an address of this machine."
        ) from error
    assert server
    try:
        yield server.server_address[1]
    finally:
        entity.shutdown()


@dataclass
class Listener:
    """Scores the films that wait in a folder, and sends their results.

    Attributes:
        model: Gives the model to score with.
        shadow: Gives a second model, whose scores are recorded and go nowhere.
        dicom: Whether to write DICOM results. Films then wait while the model makes no calls.
        keep: How long a scored film, or a delivered result, stays on disk.
    """

    folder: Path
    model: CurrentModel
    why_withheld: WhyWithheld
    shadow: CurrentModel = lambda: None
    pacs: Pacs | None = None
    dicom: bool = False
    keep: timedelta = timedelta(days=7)
    _stopped: threading.Event = field(default_factory=threading.Event)
    _arrived: threading.Event = field(default_factory=threading.Event)
    _written: threading.Event = field(default_factory=threading.Event)
    _last_said: dict[str, str] = field(default_factory=dict)

    def run(self, reception: Reception) -> None:
        """Work until `stop` is called."""
        with ExitStack() as stack:
            record = stack.enter_context(ResultRecord.open(self.folder))
            for name in (WAITING, DECODING, SCORED):
                (self.folder / name).mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(self.folder / "films/.lock", timeout=0))
            except Timeout:
                raise InputError(
                    f"Another `cxrgate listen` is using {self.folder}.\n"
                    "Stop it, or give another folder."
                ) from None
            for unfinished in (self.folder / WAITING).glob(".*.partial"):
                unfinished.unlink()
            stack.callback(record.update_tables, parquet=True)
            if self.pacs:
                (sender := threading.Thread(target=self._keep_sending, args=[self.pacs])).start()
                stack.callback(sender.join)
            stack.callback(self.stop)
            port = stack.enter_context(receiving(reception, self.folder / WAITING, self._arrived))
            log.info(f"Listening as {reception.title} on {reception.host}:{port}.")
            self._keep_scoring(record)
        if self._last_said.get("crash"):
            raise RuntimeError(self._last_said["crash"])

    def stop(self) -> None:
        for event in (self._stopped, self._arrived, self._written):
            event.set()

    def _keep_scoring(self, record: ResultRecord) -> None:
        next_parquet = next_purge = 0.0
        while not self._stopped.is_set():
            self._arrived.clear()
            try:
                has_worked = self._score_waiting(record)
                if (now := time.monotonic()) >= next_parquet:
                    record.update_tables(parquet=True)
                    pause = (time.monotonic() - now) / PARQUET_SHARE_OF_TIME
                    next_parquet = now + max(pause, SECONDS_IDLE)
                if now >= next_purge:
                    self._purge(record)
                    next_purge = now + min(self.keep.total_seconds() + 1, SECONDS_BETWEEN_PURGES)
                self._say("disk", "")
            except DISK_FAULTS as error:
                self._say("disk", f"Films wait, since {self.folder} cannot be written: {error}")
                self._stopped.wait(SECONDS_TO_RETRY)
            else:
                if not has_worked:
                    self._arrived.wait(SECONDS_IDLE)

    def _score_waiting(self, record: ResultRecord) -> bool:
        """Score the films that have waited longest, and tell whether there were any."""
        model = self.model()
        if model is None or (self.dicom and approval_of(model).refusal):
            why = approval_of(model).refusal if model else "there is no model to score them"
            self._say("model", f"Films wait, since {why}.")
            return False
        self._say("model", f"Scoring with {source_of(model).version}.", logging.INFO)
        if not (files := self._oldest()):
            return False
        shadow = self.shadow()
        if isinstance(shadow, RegisteredModel) and shadow.source != source_of(model):
            silent = replace(shadow, approval=lambda: SILENT)
            save_results(_score(silent, files, record), silent, record, dicom=False)
        scored = _score(model, files, record)
        if self.dicom and scored.approval.refusal:
            return False
        save_results(scored, model, record, dicom=self.dicom)
        self._written.set()
        for path in files.values():
            path.replace(self.folder / SCORED / path.name)
        return True

    def _oldest(self) -> dict[str, Path]:
        """Name films by their UIDs. Of two that share one, the later waits for the next batch."""
        paths = sorted(
            (self.folder / WAITING).glob("*_*.dcm"), key=lambda path: path.stat().st_mtime
        )
        return {path.name.partition("_")[0]: path for path in reversed(paths[:FILMS_AT_A_TIME])}

    def _purge(self, record: ResultRecord) -> None:
        before = datetime.now(UTC) - self.keep
        for path in (self.folder / SCORED).iterdir():
            if path.stat().st_mtime <= before.timestamp():
                (self.folder / DECODING / path.stem).unlink(missing_ok=True)
                path.unlink()
        record.delete_delivered(before=before)
        # What a kill left half written. A fresh one may be another command's.
        for path in record.outbox.glob(".*.partial"):
            if path.stat().st_mtime < time.time() - SECONDS_BETWEEN_PURGES:
                path.unlink()

    def _keep_sending(self, pacs: Pacs) -> None:
        try:
            with ResultRecord.open(self.folder) as record:
                self._send_until_stopped(record, pacs)
        finally:
            # A listener that can send nothing must not look alive.
            if not self._stopped.is_set():
                self._last_said["crash"] = "The thread that sends results has failed."
                self.stop()

    def _send_until_stopped(self, record: ResultRecord, pacs: Pacs) -> None:
        """Send new results at once, and try those that were left again every few seconds."""
        newest, next_retry = 0, 0.0
        while not self._stopped.is_set():
            self._written.clear()
            is_retry = time.monotonic() >= next_retry
            try:
                delivery = send_outbox(
                    record,
                    pacs,
                    self.why_withheld,
                    after=0 if is_retry else newest,
                    is_stopped=self._stopped.is_set,
                )
            except DISK_FAULTS as error:
                self._say("sending", f"Results wait, since {self.folder} cannot be used: {error}")
                self._stopped.wait(SECONDS_TO_RETRY)
                continue
            for warning in delivery.warnings:
                log.warning(warning)
            if is_retry or delivery.faults:
                self._say("sending", "\n".join(delivery.complaints))
                # Looking through the whole record is worth it only while something is left.
                pause = SECONDS_TO_RETRY if delivery.faults else SECONDS_BETWEEN_PURGES
                retry = time.monotonic() + pause
                next_retry = retry if is_retry else min(next_retry, retry)
            newest = max([newest, *(waiting.row for waiting in delivery.waiting)])
            self._written.wait(SECONDS_IDLE)

    def _say(self, subject: str, text: str, level: int = logging.WARNING) -> None:
        """Log how something stands, but only when that changes."""
        if text != self._last_said.get(subject, ""):
            self._last_said[subject] = text
            log.log(
                level if text else logging.INFO, text or f"The fault with {subject} has cleared."
            )


def _score(model: Model, files: Mapping[str, Path], record: ResultRecord) -> ScoredFilms:
    """Score the films that this version has not. Any that breaks the model is set aside."""
    version = source_of(model).version
    opened = {
        name: _decode(path, framing_of(model), record.folder / DECODING / path.stem)
        for name, path in files.items()
        if not record.has(name, path.stem.partition("_")[2], version)
    }
    try:
        return score_opened(model, opened.items(), files)
    except (InputError, FloatingPointError):
        checked = [(name, _unless_it_fails(model, name, film)) for name, film in opened.items()]
        return score_opened(model, checked, files)


def _decode(path: Path, framing: Framing, tries: Path) -> Opened:
    """Decode a film, unless earlier tries killed the process. A crash in C cannot be caught.

    The file `tries` has a byte for each try that never ended.
    """
    if tries.exists() and tries.stat().st_size >= MOST_CRASHES:
        instance, _, sha256 = path.stem.partition("_")
        log.warning(f"The film {instance} is set aside: {DECODER_CRASHED.detail}.")
        # Not from its header, which may be what crashes.
        return DECODER_CRASHED, describe(b"") | {"sop_instance_uid": instance, "sha256": sha256}
    with tries.open("ab") as file:
        file.write(b".")
    opened = admit_file(path, framing)
    tries.unlink()
    return opened


def _unless_it_fails(model: Model, name: str, opened: Opened) -> Opened:
    try:
        score_opened(model, [(name, opened)], {})
    except (InputError, FloatingPointError) as error:
        return replace(MODEL_FAILED, detail=str(error).partition("\n")[0]), opened[1]
    return opened
