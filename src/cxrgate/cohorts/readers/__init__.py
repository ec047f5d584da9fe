"""One module per layout. Each turns a source folder into a `Listing`, and decodes no film."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from cxrgate.cohorts.readers.chexpert import read_chexpert
from cxrgate.cohorts.readers.coco import read_coco
from cxrgate.cohorts.readers.folders import read_folders
from cxrgate.cohorts.readers.listing import Listing
from cxrgate.cohorts.readers.nih import read_nih, read_nih_google
from cxrgate.cohorts.readers.padchest import PAPER_SUBSET, read_padchest
from cxrgate.cohorts.readers.rsna import read_rsna
from cxrgate.cohorts.readers.siim import read_siim
from cxrgate.cohorts.readers.table import read_table
from cxrgate.cohorts.readers.vindr import read_vindr
from cxrgate.config.cohorts import CohortConfig


@dataclass(frozen=True)
class Reader:
    """A layout, and its defaults for a cohort's `hospital` and `only`."""

    read: Callable[[CohortConfig, Sequence[str]], Listing]
    hospital: str | None = None
    only: Mapping[str, list[str]] = field(default_factory=dict)


READERS = {
    "chexpert": Reader(read_chexpert, "chexpert"),
    "coco": Reader(read_coco),
    "folders": Reader(read_folders),
    "nih": Reader(read_nih, "nih"),
    "nih_google": Reader(read_nih_google, "nih"),
    "padchest": Reader(read_padchest, "padchest", PAPER_SUBSET),
    # Both challenges relabelled NIH's films.
    "rsna": Reader(read_rsna, "nih"),
    "siim": Reader(read_siim, "nih"),
    "table": Reader(read_table),
    "vindr": Reader(read_vindr, "vindr"),
}
