"""`cxrgate ingest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cxrgate.errors import InputError
from cxrgate.findings import DEFAULT_FINDINGS

if TYPE_CHECKING:
    from cxrgate.cohorts.ingest import Ingested


def ingest(
    source: Annotated[Path, Argument(help="The sheet for `table`, or else the data set's folder.")],
    reader: Annotated[str, Option("--format", help="table, nih or folders.")],
    out: Annotated[Path, Option(help="The folder for the cohort's tables.")],
    boxes: Annotated[Path | None, Option(help="A sheet of boxes, for `table`.")] = None,
    max_rejected_share: Annotated[
        float, Option(help="The share of films that may be missing or unreadable.")
    ] = 0,
) -> None:
    """Read and validate an export, outside any study."""
    from cxrgate.cohorts import ingest as ingestion
    from cxrgate.cohorts.validation import validate
    from cxrgate.config.cohorts import CohortConfig

    if not source.exists():
        raise InputError(f"{source}: no such file or folder. Check its name.")
    settings: dict[str, object] = {"reader": reader, "source": source, "role": "external"}
    if reader == "table" and source.is_file():
        settings |= {"source": source.parent, "sheet": source.name}
    if boxes:
        settings["boxes"] = {"sheet": boxes.absolute()}
    settings["max_rejected_share"] = max_rejected_share

    ingested = ingestion.ingest(CohortConfig.parse(settings, origin="Options"), DEFAULT_FINDINGS)
    validate(ingested.cohort, origin=str(source))
    ingested.save(out)
    print_counts(ingested)


def print_counts(ingested: "Ingested") -> None:
    images, truth, boxes = ingested.cohort.tables
    print(
        f"{len(images):,} films of {images['patient_id'].nunique():,} patients kept, "
        f"{len(ingested.rejected):,} rejected."
    )
    for finding, labels in truth.groupby("finding")["label"]:
        print(
            f"  {finding}: {(labels == 1).sum():,} positive, {(labels == 0).sum():,} negative, "
            f"{labels.isna().sum():,} unknown, {(boxes['finding'] == finding).sum():,} boxes"
        )
