"""`cxrgate predict` and `cxrgate send`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import cxrgate
from cxrgate.cli.process import show, show_all, tune_the_allocator
from cxrgate.errors import InputError
from cxrgate.study.paths import find_study

PACS = "AE_TITLE@HOST:PORT"
OurTitle = Annotated[str, Option(help="The AE title that the PACS knows us by.")]


def predict(
    paths: Annotated[list[Path], Argument(help="Films, or folders of them.")],
    model: Annotated[str, Option(help="A bundle's folder, or models:/NAME@champion.")],
    out: Annotated[Path, Option(help="The folder for the tables.")],
    overlays: Annotated[bool, Option("--overlays", help="Draw each film with its marks.")] = False,
    dicom: Annotated[
        bool, Option("--dicom", help="Write a structured report and a picture for each film.")
    ] = False,
    send: Annotated[str | None, Option(metavar=PACS, help="Write those, and send them.")] = None,
    ae_title: OurTitle = "CXRGATE",
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to run.")] = "auto",
    precision: Annotated[
        Literal["auto", "fp32", "bf16"] | None,
        Option(help="auto is bf16 where it is native.", show_default="as it was evaluated"),
    ] = None,
) -> None:
    """Score new films. One that cannot be scored is listed with its reason, and the rest go on."""
    from cxrgate.deployment.outputs import PICTURES, save_dicom_listing, save_predictions
    from cxrgate.deployment.predict import find_films
    from cxrgate.deployment.sending import OBJECTS, OUTBOX, Pacs, send_outbox

    pacs = None if send is None else Pacs.at(send, ae_title)
    films = find_films(paths, apart_from=[*out.glob(PICTURES), *(out / OUTBOX).glob(OBJECTS)])
    opened = cxrgate.load_model(model, study=_study_or_here(), device=device, precision=precision)
    if dicom or pacs:
        from cxrgate.deployment.dicom import reportable_findings, write_results

        reportable_findings(opened)
    tune_the_allocator()
    scored = cxrgate.predict(opened, films, heat_maps=overlays)
    show_all(save_predictions(scored, opened, out, overlays=overlays))
    if dicom or pacs:
        show_all(save_dicom_listing(write_results(scored, opened, out / OUTBOX), out))
    if pacs:
        show(send_outbox(out, pacs))


def send(
    folders: Annotated[list[Path], Argument(help="Folders that `predict --dicom` wrote.")],
    to: Annotated[str, Option(metavar=PACS, help="The PACS.")],
    ae_title: OurTitle = "CXRGATE",
) -> None:
    """Send the DICOM results that a PACS has not yet taken, as after an outage."""
    from cxrgate.deployment.sending import Pacs, send_outbox

    pacs, faults = Pacs.at(to, ae_title), []
    for folder in folders:
        try:
            show(send_outbox(folder, pacs))
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))


def _study_or_here() -> Path:
    if not Path("mlflow.db").exists():
        with suppress(InputError):
            return find_study(Path.cwd())
    return Path.cwd()
