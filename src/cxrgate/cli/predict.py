"""`cxrgate predict`, `listen`, `send` and `recall`."""

import signal
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import cxrgate
from cxrgate.cli.process import show, show_all, tune_the_allocator
from cxrgate.errors import InputError
from cxrgate.study.paths import find_study

if TYPE_CHECKING:
    from cxrgate.deployment.sending import Pacs

PACS = "AE_TITLE@HOST:PORT"
Reference = Annotated[str, Option(help="A bundle's folder, or models:/NAME@champion.")]
Out = Annotated[Path, Option(help="The folder for the tables. What it holds is added to.")]
Dicom = Annotated[
    bool, Option("--dicom", help="Write a structured report and a picture for each film.")
]
Send = Annotated[str | None, Option(metavar=PACS, help="Write those, and send them.")]
OurTitle = Annotated[str, Option(help="The AE title that the PACS knows us by.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to run.")]
Precision = Annotated[
    Literal["auto", "fp32", "bf16"] | None,
    Option(help="auto is bf16 where it is native.", show_default="as it was evaluated"),
]
Authority = Annotated[
    Path | None, Option(help="Use TLS, and trust only the certificates that this authority signed.")
]
Certificate = Annotated[Path | None, Option(help="Use TLS, with this certificate of ours.")]
Key = Annotated[Path | None, Option(help="Its private key, if that is in another file.")]


def predict(
    paths: Annotated[list[Path], Argument(help="Films, or folders of them.")],
    model: Reference,
    out: Out,
    overlays: Annotated[bool, Option("--overlays", help="Draw each film with its marks.")] = False,
    dicom: Dicom = False,
    send: Send = None,
    ae_title: OurTitle = "CXRGATE",
    tls_ca: Authority = None,
    tls_cert: Certificate = None,
    tls_key: Key = None,
    device: Device = "auto",
    precision: Precision = None,
) -> None:
    """Score new films."""
    from cxrgate.deployment.outputs import PICTURES, require_standing, score_into
    from cxrgate.deployment.predict import find_films
    from cxrgate.deployment.record import OUTBOX, ResultRecord
    from cxrgate.deployment.sending import Pacs, Tls

    pacs = None if send is None else Pacs.at(send, ae_title, Tls(tls_ca, tls_cert, tls_key))
    ours = [*out.glob(PICTURES), *out.glob(f"{OUTBOX}/2.25.*")]
    films = find_films(paths, apart_from=ours)
    opened = cxrgate.load_model(model, study=_study_or_here(), device=device, precision=precision)
    if dicom := dicom or bool(pacs):
        require_standing(opened)
    tune_the_allocator()
    with ResultRecord.open(out) as record:
        show_all(score_into(record, opened, films, overlays=overlays, dicom=dicom))
    if pacs:
        _send(out, pacs)


def listen(
    model: Reference,
    port: Annotated[int, Option(min=0, max=65535, help="The port for C-STORE and C-ECHO.")],
    out: Out,
    dicom: Dicom = False,
    send: Send = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    ae_title: OurTitle = "CXRGATE",
    allow: Annotated[
        list[str] | None,
        Option(help="An AE title that may send films. Repeatable.", show_default="any"),
    ] = None,
    shadow: Annotated[
        str | None,
        Option(
            help="A second model, such as models:/NAME@challenger. Its scores are only recorded."
        ),
    ] = None,
    keep_days: Annotated[
        float,
        Option(
            min=0, help="How long scored films and delivered results are kept. The record stays."
        ),
    ] = 7,
    max_mb: Annotated[
        float, Option(min=0, max=100, help="A larger film is refused with status C000.")
    ] = 100,
    tls_ca: Authority = None,
    tls_cert: Certificate = None,
    tls_key: Key = None,
    tls: Annotated[
        Literal["in", "out", "both"] | None,
        Option(help="Which connections use TLS.", show_default="both, with any TLS file"),
    ] = None,
    device: Device = "auto",
    precision: Precision = None,
) -> None:
    """Receive films by C-STORE, score them, and send the results on."""
    from cxrgate.deployment import sending
    from cxrgate.deployment.listening import Listener, Reception
    from cxrgate.deployment.outputs import require_standing
    from cxrgate.registry.fetch import REFERENCE, following, withholding

    files = sending.Tls(tls_ca, tls_cert, tls_key)
    has_files = files != sending.Tls()
    if (tls or has_files) and not (has_files if tls == "out" else tls_cert):
        raise InputError(
            "TLS needs its files.\nGive --tls-cert to receive by it, or `--tls out` with --tls-ca."
        )
    reception = Reception(
        *(host, port, sending.ae_title(ae_title), list(map(sending.ae_title, allow or []))),
        tls=files if has_files and tls != "out" else None,
        max_bytes=round(max_mb * 10**6),
    )
    pacs = None if send is None else sending.Pacs.at(send, ae_title, None if tls == "in" else files)
    if shadow and not REFERENCE.fullmatch(shadow):
        raise InputError(f'--shadow: "{shadow}" names no version. Write models:/NAME@challenger.')
    study = _study_or_here()
    load = partial(cxrgate.load_model, study=study, device=device, precision=precision)
    # Now, so that a mistake in its name stops the command.
    first = load(model)
    if dicom := dicom or bool(pacs):
        require_standing(first)
    listener = Listener(
        out,
        following(model, study, load, first) if REFERENCE.fullmatch(model) else lambda: first,
        withholding(study),
        shadow=following(shadow, study, load) if shadow else lambda: None,
        pacs=pacs,
        dicom=dicom,
        keep=timedelta(days=keep_days),
    )
    # In a thread, since the signal may come while this one holds a lock that `stop` needs.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: Thread(target=listener.stop).start())
    listener.run(reception)


def send(
    folders: Annotated[list[Path], Argument(help="Folders that `predict --dicom` wrote.")],
    to: Annotated[str, Option(metavar=PACS, help="The PACS.")],
    ae_title: OurTitle = "CXRGATE",
    tls_ca: Authority = None,
    tls_cert: Certificate = None,
    tls_key: Key = None,
) -> None:
    """Send the DICOM results that a PACS has not yet taken, but none of a rolled-back model's."""
    from cxrgate.deployment.sending import Pacs, Tls

    pacs, faults = Pacs.at(to, ae_title, Tls(tls_ca, tls_cert, tls_key)), []
    for folder in folders:
        try:
            _send(folder, pacs)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))


def recall(
    folder: Annotated[Path, Argument(help="A folder of `predict` or `listen`.")],
    model: Annotated[
        str | None, Option(help="A version, as models:/NAME/3.", show_default="any rolled back")
    ] = None,
) -> None:
    """List the results that a rolled-back version has sent to a PACS, in recall.csv."""
    from cxrgate.deployment.outputs import write_recall
    from cxrgate.deployment.record import ResultRecord
    from cxrgate.registry.fetch import asking_if_rolled_back

    _require_outbox(folder)
    with ResultRecord.open(folder) as record:
        if model:
            show(write_recall(record, lambda source: source.version == model))
        else:
            show(write_recall(record, asking_if_rolled_back(_study_or_here())))


def _send(folder: Path, pacs: "Pacs") -> None:
    from cxrgate.deployment.record import ResultRecord
    from cxrgate.deployment.sending import send_outbox
    from cxrgate.registry.fetch import withholding

    _require_outbox(folder)
    with ResultRecord.open(folder) as record:
        show(send_outbox(record, pacs, withholding(_study_or_here())).conclusion(folder))


def _require_outbox(folder: Path) -> None:
    from cxrgate.deployment.record import OUTBOX

    if not (folder / OUTBOX).is_dir():
        raise InputError(
            f"{folder} has no DICOM results. Write them with `cxrgate predict --dicom`."
        )


def _study_or_here() -> Path:
    if not Path("mlflow.db").exists():
        with suppress(InputError):
            return find_study(Path.cwd())
    return Path.cwd()
