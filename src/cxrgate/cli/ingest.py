"""`cxrgate ingest`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import cxrgate
from cxrgate.errors import InputError

FORMATS = "table, folders, coco, nih, nih_google, padchest, chexpert, mimic, rsna, siim or vindr."


def ingest(
    source: Annotated[Path, Argument(help="The sheet for `table`, or else the data set's folder.")],
    reader: Annotated[str, Option("--format", help=FORMATS)],
    out: Annotated[Path, Option(help="The folder for the cohort's tables.")],
    boxes: Annotated[Path | None, Option(help="A sheet of boxes, for `table`.")] = None,
    finding: Annotated[list[str] | None, Option(help="Read only this finding. Repeatable.")] = None,
    max_rejected_share: Annotated[
        float | None, Option(help="The share of films that may be missing or unreadable.")
    ] = None,
    options: Annotated[
        Path | None, Option(help="A YAML file of other settings, as a cohort has in params.yaml.")
    ] = None,
) -> None:
    """Read and validate an export, outside any study."""
    settings = cohort_options(options, boxes=boxes, max_rejected_share=max_rejected_share)
    settings |= {"source": source, "reader": reader, "findings": finding, "out": out}
    cxrgate.ingest(**settings)


def cohort_options(options: Path | None, **flags: object) -> dict[str, Any]:
    from cxrgate.data.settings import read_settings

    settings = read_settings(options) if options else {}
    if flags.get("boxes") and "boxes" in settings:
        raise InputError(f"{options} has `boxes` too. Name the sheet there, without --boxes.")
    return settings | {name: value for name, value in flags.items() if value is not None}
