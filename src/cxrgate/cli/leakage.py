"""`cxrgate leakage`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def leakage(
    first: Annotated[Path, Argument(help="A folder that `cxrgate ingest` wrote.")],
    second: Annotated[Path, Argument(help="Another.")],
    out: Annotated[Path, Option(help="The CSV file for the overlapping pairs.")],
    same_hospital: Annotated[
        bool, Option("--same-hospital", help="Equal patient ids mean the same patient.")
    ] = False,
) -> None:
    """List the films and patients that two cohorts share."""
    from cxrgate.cohorts.leakage import FilmSet, find_overlaps, namesakes
    from cxrgate.io.sheets import write_sheet

    ours, theirs = (FilmSet.load(one, same_hospital=same_hospital) for one in (first, second))
    overlaps = find_overlaps(ours, theirs)
    write_sheet(overlaps, out)

    print(f"{len(overlaps):,} overlapping pairs, listed in {out}.")
    for reason, count in overlaps["reason"].value_counts().items():
        print(f"  {reason}: {count:,}")
    if equal_ids := namesakes(ours.images, theirs.images):
        print(
            f"{equal_ids:,} patient ids are equal, and count as strangers. "
            "If one hospital issued both sets, add --same-hospital."
        )
