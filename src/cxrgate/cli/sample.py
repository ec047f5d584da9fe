"""`cxrgate sample`: draw films for radiologists to read, and collect their answers."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Exit, Option, Typer

import cxrgate
from cxrgate.cli.options import (
    SEED,
    Headings,
    LabelWords,
    StrictCommand,
    headings,
    label_words,
    named_files,
    naming_options,
)
from cxrgate.cli.process import show_all
from cxrgate.cli.scores import EXIT_CODES

if TYPE_CHECKING:
    from cxrgate.sampling.sample import DrawnSample

sample = Typer(help="Reach a verdict from a few hundred reads.", no_args_is_help=True)

Folder = Annotated[Path, Argument(help="The folder that `sample draw` wrote.")]
Reads = Annotated[int, Option(min=1, help="How many films to draw.")]


@sample.command(cls=StrictCommand)
def draw(
    context: Context,
    scores: Annotated[
        list[str], Option(metavar="NAME=FILE", help="A model's scores on every film. Repeatable.")
    ],
    finding: Annotated[list[str], Option(help="Only this finding. Repeatable.")],
    reads: Reads,
    out: Annotated[Path, Option(help="A new folder for the sample and the readers' sheets.")],
    reports: Annotated[Path | None, Option(help="Labels read from the films' reports.")] = None,
    images: Annotated[Path | None, Option(help="Patient ids and accession numbers.")] = None,
    reader: Annotated[
        list[str] | None, Option(help="A name for a reader's sheet. Repeatable.")
    ] = None,
    seed: Annotated[int, Option(help=SEED)] = 0,
    column: Headings = None,
    label: LabelWords = None,
) -> None:
    """Choose the films to read, and write a blind sheet for each reader."""
    from cxrgate.sampling.reading import hand_out

    renamed = {"findings": "--finding", "readers": "--reader"}
    with naming_options(context, label_words="--label", columns="--column", **renamed):
        drawn = cxrgate.draw_sample(
            named_files("--scores", scores),
            findings=finding,
            reads=reads,
            reports=reports,
            images=images,
            seed=seed,
            columns=headings("--column", column),
            label_words=label_words("--label", label),
        )
        show_draw(drawn, hand_out(drawn, out, reader or ["reader"]), out)


@sample.command(cls=StrictCommand)
def more(folder: Folder, reads: Reads) -> None:
    """Draw a further wave, after a verdict of insufficient evidence."""
    from cxrgate.sampling.reading import hand_out_more

    show_draw(*hand_out_more(folder, reads), folder)


@sample.command(cls=StrictCommand)
def collect(
    folder: Folder,
    rule: Annotated[
        Literal["majority", "any", "all"],
        Option(help="Which of its readers must call a film positive."),
    ] = "majority",
) -> None:
    """Turn the filled-in sheets into a truth table. Exits 4 while a third reader is needed."""
    from cxrgate.report.text import TextTable
    from cxrgate.sampling import reading

    got = reading.collect(folder, reading.Rule(rule))
    pairs = [
        [
            row["finding"],
            f"{row['first']}, {row['second']}",
            *(f"{row[cell]:,}" for cell in ("both", "only_first", "only_second", "neither")),
            f"{row['kappa']:.2f}".replace("nan", "-"),
        ]
        for row in got.agreement.to_dict("records")
    ]
    columns = ["Finding", "Readers", "Both", "First only", "Second only", "Neither", "Kappa"]
    counts = (
        f"Of {got.drawn:,} films, {got.unread:,} are unread, {got.unreadable:,} are unreadable "
        f"and {got.read_once:,} have one reader."
    )
    if got.truth is None:
        ending = (
            f"The readers are split on {got.tied:,} films, so there is no truth table yet. Have a "
            f"third reader fill in {_listed(got.third_sheets)}, and run this again."
        )
    else:
        ending = f'The truth table, by the rule "{rule}", is {folder / reading.TRUTH_FILE}.'
    show_all([*([TextTable(columns, pairs)] if pairs else []), counts, ending])
    if got.truth is None:
        raise Exit(EXIT_CODES["insufficient evidence"])


def show_draw(drawn: "DrawnSample", sheets: Sequence[Path], folder: Path) -> None:
    from cxrgate.report.text import TextTable

    rows = [
        [row["stratum"], f"{row['films']:,}", f"{row['drawn']:,}", f"{row['weight']:,.1f}"]
        for row in drawn.strata().to_dict("records")
    ]
    show_all(
        [
            TextTable(["Stratum", "Films", "Drawn", "Each stands for"], rows),
            f"Give the readers {_listed(sheets)}, and nothing else from that folder. Put the "
            f"sheets back when they are filled in, and run `cxrgate sample collect {folder}`.",
        ]
    )


def _listed(paths: Sequence[Path]) -> str:
    return " and ".join(map(str, paths))
