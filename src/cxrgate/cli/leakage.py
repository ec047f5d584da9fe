"""`cxrgate leakage`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def leakage(
    first: Annotated[Path, Argument(help="A folder that `cxrgate ingest` wrote.")],
    second: Annotated[
        Path | None, Argument(help="Another. Without it, the first is searched for its own copies.")
    ] = None,
    *,
    out: Annotated[Path, Option(help="The CSV file for the overlapping pairs.")],
    same_hospital: Annotated[
        bool, Option("--same-hospital", help="Equal patient ids mean the same patient.")
    ] = False,
) -> None:
    """List the films and patients that two cohorts share, or the films that one repeats."""
    from cxrgate.data.sheets import write_sheet
    from cxrgate.datasets.leakage import FilmSet, find_overlaps, find_overlaps_within, namesakes

    ours = FilmSet.load(first, same_hospital=same_hospital)
    if second is None:
        overlaps, equal_ids = find_overlaps_within(ours), 0
    else:
        theirs = FilmSet.load(second, same_hospital=same_hospital)
        overlaps, equal_ids = find_overlaps(ours, theirs), namesakes(ours.images, theirs.images)
    write_sheet(overlaps, out)

    print(f"{len(overlaps):,} overlapping pairs, listed in {out}.")
    for reason, count in overlaps["reason"].value_counts().items():
        print(f"  {reason}: {count:,}")
    if equal_ids:
        print(
            f"{equal_ids:,} patient ids are equal, and count as strangers. "
            "If one hospital issued both sets, add --same-hospital."
        )
