"""`cxrgate compare`: what a new version of a model would change."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import cxrgate
from cxrgate.cli.options import (
    IMAGES,
    OUT,
    SEED,
    Headings,
    LabelWords,
    headings,
    label_words,
    naming_options,
    thresholds_by_model,
)
from cxrgate.cli.process import show_all
from cxrgate.cli.sample import show_draw

COUNTS, FILMS, SAMPLE = "changes.csv", "changed_films.csv", "sample"


def compare(
    context: Context,
    old: Annotated[Path, Option(help="The scores of the version in use.")],
    new: Annotated[Path, Option(help="The new version's scores on the same films.")],
    finding: Annotated[list[str], Option(help="Only this finding. Repeatable.")],
    out: Annotated[Path, Option(help=OUT)],
    threshold: Annotated[
        list[str] | None,
        Option(metavar="old|new:FINDING=SCORE", help="A threshold, unless the table has its own."),
    ] = None,
    images: Annotated[Path | None, Option(help=IMAGES)] = None,
    reads: Annotated[int | None, Option(min=1, help="Draw so many films to be read.")] = None,
    reader: Annotated[
        list[str] | None, Option(help="A name for a reader's sheet. Repeatable.")
    ] = None,
    seed: Annotated[int, Option(help=SEED)] = 0,
    truth: Annotated[Path | None, Option(help="Labels of any films that have been read.")] = None,
    column: Headings = None,
    label: LabelWords = None,
) -> None:
    """Count the calls that a new version changes, on films with no labels."""
    from cxrgate.data.receipts import writing_outputs
    from cxrgate.data.sheets import write_sheet
    from cxrgate.report.text import TextTable
    from cxrgate.sampling.reading import hand_out

    renamed = {"findings": "--finding", "thresholds": "--threshold", "readers": "--reader"}
    with naming_options(context, label_words="--label", columns="--column", **renamed):
        changes = cxrgate.compare_versions(
            old,
            new,
            findings=finding,
            thresholds=thresholds_by_model(threshold, ["old", "new"]),
            images=images,
            truth=truth,
            columns=headings("--column", column),
            label_words=label_words("--label", label),
        )
        drawn, counts = changes.draw_sample(reads, seed=seed) if reads else None, changes.counts()
        with writing_outputs("compare", [out / COUNTS, out / FILMS]):
            sheets = hand_out(drawn, out / SAMPLE, reader or ["reader"]) if drawn else []
            write_sheet(counts, out / COUNTS)
            write_sheet(changes.changed(), out / FILMS)
    rows = []
    for row in counts.to_dict("records"):
        cells = [f"{row[name]:,}" for name in ("films", "old_calls", "new_calls")]
        for name in ("gained", "lost"):
            read = row.get(f"{name}_read")
            right = f" (right on {row[f'{name}_rightly']:,} of {read:,} read)" if read else ""
            cells.append(f"{row[name]:,}{right}")
        rows.append([row["finding"], f"{row['variable']} {row['group']}".strip(), *cells])
    titles = ["Finding", "Group", "Films", "Old calls", "New calls", "Newly called", "No longer"]
    show_all([TextTable(titles, rows), f"The films whose call changes are in {out / FILMS}."])
    if drawn:
        show_draw(drawn, sheets, out / SAMPLE)
