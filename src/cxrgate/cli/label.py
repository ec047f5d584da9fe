"""`cxrgate label`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

import cxrgate
from cxrgate.cli.options import naming_options


def label(
    context: Context,
    reports: Annotated[Path, Argument(help="A sheet with the columns image_id and text.")],
    model: Annotated[Path, Option(help="A labeller's folder.")],
    out: Annotated[Path, Option(help="The truth table, as .csv or .parquet.")],
    hedged: Annotated[
        Literal["unknown", "positive", "negative"] | None,
        Option(help="What a hedged finding is.", show_default="the labeller's own policy"),
    ] = None,
) -> None:
    """Label films from their reports. The words behind each label are written beside the table."""
    with naming_options(context, labeller="--model"):
        cxrgate.label_reports(reports, labeller=model, hedged=hedged, out=out)
