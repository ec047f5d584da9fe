"""A cohort's folder: its tables, signatures, counts, rejected rows and contact sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from numpy.typing import NDArray

from cxrgate.cohorts.contact_sheet import draw_contact_sheet
from cxrgate.cohorts.counts import COUNTS_FILE, IngestCounts
from cxrgate.cohorts.store import PixelStore
from cxrgate.imaging.copies import SIGNATURE_SIZE
from cxrgate.sheets import write_sheet
from cxrgate.tables import Cohort

REJECTED_FILE = "rejected.csv"
SIGNATURES_FILE = "signatures.npy"


@dataclass(frozen=True)
class Ingested:
    cohort: Cohort
    rejected: pd.DataFrame
    notes: Sequence[str]
    source: Path
    store: PixelStore

    @property
    def counts(self) -> IngestCounts:
        return IngestCounts.of(self.cohort, self.rejected["reason"], self.notes)

    def save(self, folder: Path) -> None:
        """Remove the images table first and write it last: without it, a folder is no cohort."""
        Cohort.files(folder)[0].unlink(missing_ok=True)
        write_sheet(self.rejected, folder / REJECTED_FILE)
        self.counts.save(folder / COUNTS_FILE)
        draw_contact_sheet(self.cohort, self.source, self.store).save(folder / "contact_sheet.png")
        self._save_signatures(folder / SIGNATURES_FILE)
        self.cohort.save(folder)

    def _save_signatures(self, path: Path) -> None:
        digests = self.cohort.images["sha256"]
        shape = (len(digests), SIGNATURE_SIZE, SIGNATURE_SIZE)
        # Film by film, so that memory doesn't grow with the cohort.
        with path.open("wb") as file:
            npy.write_array_header_1_0(
                file, {"descr": "|u1", "fortran_order": False, "shape": shape}
            )
            file.writelines(self.store.read(digest, SIGNATURE_SIZE).data for digest in digests)


def load_signatures(folder: Path) -> NDArray[np.uint8]:
    """Map the films' signatures, which are in the order of the images table."""
    return np.load(folder / SIGNATURES_FILE, mmap_mode="r")
