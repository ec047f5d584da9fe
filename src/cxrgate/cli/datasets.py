"""The commands that read and compare data sets outside a study: `ingest` and `leakage`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import cxrgate
from cxrgate.cli.options import OUT
from cxrgate.errors import InputError

FORMATS = "table, folders, coco, nih, nih_google, padchest, chexpert, mimic, rsna, siim or vindr."


def ingest(
    source: Annotated[Path, Argument(help="The sheet for `table`, or else the data set's folder.")],
    reader: Annotated[str, Option("--format", help=FORMATS)],
    out: Annotated[Path, Option(help=OUT)],
    boxes: Annotated[Path | None, Option(help="A sheet of boxes, for `table`.")] = None,
    finding: Annotated[list[str] | None, Option(help="Only this finding. Repeatable.")] = None,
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
    """Merge the settings in the --options file with the flags that were given."""
    from cxrgate.data.settings import read_settings

    settings = read_settings(options) if options else {}
    if flags.get("boxes") and "boxes" in settings:
        raise InputError(f"{options} has `boxes` too. Name the sheet there, without --boxes.")
    return settings | {name: value for name, value in flags.items() if value is not None}


def leakage(
    first: Annotated[Path, Argument(help="A folder that `cxrgate ingest` wrote.")],
    second: Annotated[
        Path | None, Argument(help="Another. Without it, the first is searched for its own copies.")
    ] = None,
    *,
    out: Annotated[Path, Option(help="The CSV file for the overlapping pairs.")],
    same_hospital: Annotated[
        bool, Option("--same-hospital", help="Match patient ids though the hospitals differ.")
    ] = False,
) -> None:
    """List the films and patients that two cohorts share, or the films that one repeats."""
    from cxrgate.data.receipts import writing_outputs
    from cxrgate.data.sheets import write_sheet
    from cxrgate.data.tables import SAME_PATIENT
    from cxrgate.datasets.leakage import (
        UNLESS_OTHER_HOSPITALS,
        FilmSet,
        find_overlaps,
        find_overlaps_within,
        lacks_hospital,
    )

    with writing_outputs("leakage", [out]):
        ours = FilmSet.load(first, same_hospital=same_hospital)
        if second is None:
            overlaps, theirs = find_overlaps_within(ours), ours
        else:
            theirs = FilmSet.load(second, same_hospital=same_hospital)
            overlaps = find_overlaps(ours, theirs)
        write_sheet(overlaps, out)

    print(f"{len(overlaps):,} overlapping pairs, listed in {out}.")
    for reason, count in overlaps["reason"].value_counts().items():
        print(f"  {reason}: {count:,}")
    is_assumed = any(lacks_hospital(films.images).any() for films in (ours, theirs))
    if is_assumed and (overlaps["reason"] == SAME_PATIENT).any():
        print(f"Equal patient ids count as one patient. {UNLESS_OTHER_HOSPITALS}")
