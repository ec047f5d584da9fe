"""The commands that label reports and measure those labels: `label` and `review`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

import cxrgate
from cxrgate.cli.options import SEED, Headings, headings, naming_options
from cxrgate.cli.process import show
from cxrgate.errors import InputError
from cxrgate.report.text import TextTable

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
    column: Headings = None,
) -> None:
    """Label films from their reports."""
    columns = headings("--column", column)
    with naming_options(context, labeller="--model", columns="--column"):
        cxrgate.label_reports(
            reports, labeller=model, lexicon=lexicon, hedged=hedged, columns=columns, out=out
        )


review = Typer(help="Check a labeller against a person, on your reports.", no_args_is_help=True)


@review.command()
def draw(
    context: Context,
    reports: Reports,
    out: Annotated[Path, Option(help="The sheet to fill in, as .csv.")],
    size: Annotated[int, Option(min=1, help="How many reports to draw.")] = 200,
    finding: Annotated[
        list[str] | None, Option(help="A finding to check.", show_default="the nine")
    ] = None,
    model: ModelFolder = None,
    lexicon: LexiconFile = None,
    hedged: Hedged = None,
    column: Headings = None,
    seed: Annotated[int, Option(min=0, help=SEED)] = 0,
) -> None:
    """Draw reports for a person to label, favouring rare and doubtful ones."""
    from cxrgate.data.receipts import writing_outputs
    from cxrgate.datasets.settings import review_key_of
    from cxrgate.labeller.api import open_labeller
    from cxrgate.labeller.corpus import read_texts
    from cxrgate.labeller.review import draw_sample

    if out.suffix.lower() != ".csv":
        raise InputError(f"--out {out}: the name must end in .csv.")
    with (
        naming_options(context, labeller="--model", columns="--column"),
        # A reader may be filling in a copy of the sheet, which is useless without its own key.
        writing_outputs("review draw", [out, review_key_of(out)], once=True),
    ):
        texts = read_texts(reports, columns=headings("--column", column))
        labeller = open_labeller(model, lexicon)
        draw_sample(texts, labeller, out, size=size, findings=finding, hedged=hedged, seed=seed)


@review.command()
def score(sheet: Annotated[Path, Argument(help="The sample, filled in.")]) -> None:
    """Give each finding's precision and recall, weighted to stand for all the reports."""
    from cxrgate.labeller.review import score_sample

    accuracy = score_sample(sheet)
    rows = [
        [
            *(name, f"{figures.read:,}", f"{figures.positives:,}"),
            *(str(figures.precision or ""), str(figures.recall or ""), figures.reason),
        ]
        for name, figures in accuracy.findings.items()
    ]
    show(TextTable(["Finding", "Read", "Positive", "Precision", "Recall", "Note"], rows))
    print(
        f"Weighted from a sample of {accuracy.sampled:,} to all {accuracy.reports:,} reports, with "
        "95% intervals.\nA label left unknown counts as not found. "
        "This checks labels against reports, not against films."
    )
