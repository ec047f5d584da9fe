"""`cxrgate.ingest`: read and validate an export, outside any study."""

import logging
from collections.abc import Iterable
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cxrgate.data.cohort import Cohort
from cxrgate.data.findings import canonical_name, canonical_names
from cxrgate.data.receipts import writing_outputs
from cxrgate.data.sheets import file_of
from cxrgate.datasets.folder import cohort_files, save_cohort, summarise, warn_of_unfamiliar_films
from cxrgate.datasets.ingest import read_cohort
from cxrgate.datasets.pixels import PixelStore
from cxrgate.datasets.reader import CohortConfig, parse_cohort
from cxrgate.datasets.validation import validate
from cxrgate.errors import InputError

log = logging.getLogger(__name__)


def ingest(
    source: str | PathLike[str],
    *,
    reader: str = "table",
    findings: Iterable[str] | None = None,
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> Cohort:
    """Read an export's labels, decode each of its films, and check the whole.

    Args:
        source: The export's folder or, for the `table` reader, its sheet.
        reader: The export's layout, such as `table`, `folders`, `coco` or `nih`.
        findings: The findings to read. By default these are all that a public data set has, and
            otherwise the nine default ones.
        out: A folder to save the tables, the counts and a contact sheet in.
        **options: Any of a cohort's settings in params.yaml, such as `columns`. `boxes` may also
            be just the path of a sheet.

    Returns:
        A cohort, with the DataFrames `images`, `truth`, `boxes` and `rejected`. It remembers where
        its films are, so `predict` and `audit_model` take it.

    Raises:
        InputError: An option or a table is faulty, or too many films cannot be read.

    Examples:
        >>> cohort = cxrgate.ingest("study/data/raw/away", findings=["effusion"])
        >>> cohort.truth.columns.tolist()
        ['image_id', 'finding', 'label']
        >>> len(cohort.images), len(cohort.rejected)
        (32, 0)
    """
    config = config_of(source, reader, options)
    folder = None if out is None else Path(out).expanduser()
    with (
        writing_outputs("ingest", cohort_files(folder)) if folder else nullcontext(),
        TemporaryDirectory() as scratch,
    ):
        store = PixelStore(Path(scratch))
        cohort = read_cohort(config, canonical_names(findings), store)
        validate(cohort, origin=str(source))
        if folder:
            save_cohort(cohort, store, folder)
        warn_of_unfamiliar_films(cohort, store, folder)
    log.info(summarise(cohort, folder))
    return cohort


def config_of(source: str | PathLike[str], reader: str, options: dict[str, Any]) -> CohortConfig:
    path = Path(source).expanduser().absolute()
    if not file_of(path).exists():
        raise InputError(f"{source}: no such file or folder. Check its name.")
    settings = {"role": "external"} | options | {"reader": canonical_name(reader), "source": path}
    if not path.is_dir():
        settings |= {"source": path.parent, "sheet": path.name}
    if isinstance(boxes := options.get("boxes"), str | PathLike):
        settings["boxes"] = {"sheet": Path(boxes).expanduser().absolute()}
    config = parse_cohort(settings, origin="Options")
    if config.report_source:
        raise InputError("Options: `reports` is for a study. Outside one, use `cxrgate label`.")
    return config
