"""`cxrgate ingest`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cxrgate.errors import InputError
from cxrgate.findings import canonical_name

if TYPE_CHECKING:
    from cxrgate.cohorts.ingested import Ingested

FORMATS = "table, folders, coco, nih, nih_google, padchest, chexpert, rsna, siim or vindr."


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
    from cxrgate.cohorts import ingest as ingestion
    from cxrgate.cohorts.store import PixelStore
    from cxrgate.cohorts.validation import validate
    from cxrgate.config.cohorts import CohortConfig
    from cxrgate.config.section import read_settings

    if not source.exists():
        raise InputError(f"{source}: no such file or folder. Check its name.")
    settings = read_settings(options) if options else {}
    settings.setdefault("role", "external")
    settings |= {"reader": canonical_name(reader), "source": source}
    if source.is_file():
        settings |= {"source": source.parent, "sheet": source.name}
    if boxes:
        if "boxes" in settings:
            raise InputError(f"{options} has `boxes` too. Name the sheet there, without --boxes.")
        settings["boxes"] = {"sheet": boxes.absolute()}
    if max_rejected_share is not None:
        settings["max_rejected_share"] = max_rejected_share
    config = CohortConfig.parse(settings, origin=str(options or "Options"))
    if config.reports:
        raise InputError(f"{options}: `reports` is for a study. Outside one, use `cxrgate label`.")

    with TemporaryDirectory() as scratch:
        findings = list(dict.fromkeys(map(canonical_name, finding or ())))
        ingested = ingestion.ingest(config, findings, PixelStore(Path(scratch)))
        validate(ingested.cohort, origin=str(source))
        ingested.save(out)
    print_counts(ingested, out)


def print_counts(ingested: "Ingested", folder: Path) -> None:
    from cxrgate.cohorts.ingested import REJECTED_FILE

    counts = ingested.counts
    print(f"{counts.kept.films:,} films of {counts.kept.patients:,} patients kept.")
    for finding, n in counts.kept.findings.items():
        print(
            f"  {finding}: {n.positive:,} positive, {n.negative:,} negative, "
            f"{n.unknown:,} unknown, {n.boxes:,} boxes"
        )
    if counts.rejected:
        print(f"{len(ingested.rejected):,} rejected, and listed in {folder / REJECTED_FILE}.")
    for _, first in ingested.rejected.drop_duplicates("reason").iterrows():
        example = first["path"] or first["image_id"]
        print(f"  {first['reason']}: {counts.rejected[first['reason']]:,}, such as {example}")
    print(*counts.policies, sep="\n")
