"""`cxrgate label`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

import cxrgate
from cxrgate.cli.options import naming_options

Reports = Annotated[Path, Argument(help="A sheet with the columns image_id and text.")]
ModelFolder = Annotated[
    Path | None, Option(help="A trained labeller's folder.", show_default="the built-in labeller")
]
LexiconFile = Annotated[
    Path | None, Option(help="A YAML file of your own words, for the built-in labeller.")
]
Hedged = Annotated[
    Literal["unknown", "positive", "negative"] | None,
    Option(help="What a hedged finding is.", show_default="the labeller's own policy"),
]


def label(
    context: Context,
    reports: Reports,
    out: Annotated[Path, Option(help="The truth table, as .csv or .parquet.")],
    model: ModelFolder = None,
    lexicon: LexiconFile = None,
    hedged: Hedged = None,
) -> None:
    """Label films from their reports. The words behind each label are written beside the table."""
    with naming_options(context, labeller="--model"):
        cxrgate.label_reports(reports, labeller=model, lexicon=lexicon, hedged=hedged, out=out)
