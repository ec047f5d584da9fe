"""A cohort's folder: its tables, signatures, counts, rejected rows and contact sheet."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from numpy.typing import NDArray

from cxrgate.cohorts.contact_sheet import draw_contact_sheet
from cxrgate.cohorts.counts import COUNTS_FILE, IngestCounts
from cxrgate.cohorts.store import PixelStore
from cxrgate.imaging.copies import SIGNATURE_SIZE
from cxrgate.imaging.radiograph import DECODER_VERSION
from cxrgate.io.files import Record
from cxrgate.io.sheets import read_sheet, write_sheet
from cxrgate.io.tables import REJECTED, Cohort, conform

log = logging.getLogger(__name__)

REJECTED_FILE = "rejected.csv"
SIGNATURES_FILE = "signatures.npy"
STAMP_FILE = "signatures.json"


class SignatureStamp(Record):
    """Which decoder the signatures beside it came from. The first left no stamp."""

    format_version: Literal[1] = 1
    decoder: int


@dataclass(frozen=True)
class Ingested:
    cohort: Cohort
    notes: Sequence[str]
    store: PixelStore

    @property
    def counts(self) -> IngestCounts:
        return IngestCounts.of(self.cohort, self.cohort.rejected["reason"], self.notes)

    def save(self, folder: Path) -> None:
        """Remove the images table first and write it last: without it, a folder is no cohort."""
        Cohort.files(folder)[0].unlink(missing_ok=True)
        write_sheet(self.cohort.rejected, folder / REJECTED_FILE)
        self.counts.save(folder / COUNTS_FILE)
        if self.cohort.has_films:
            draw_contact_sheet(self.cohort, self.store).save(folder / "contact_sheet.png")
            self._save_signatures(folder / SIGNATURES_FILE)
            SignatureStamp(decoder=DECODER_VERSION).save(folder / STAMP_FILE)
        self.cohort.save(folder)

    def summary(self, folder: Path | None) -> str:
        """Count what was kept and what was not. `folder` is where this was saved, if it was."""
        counts, rejected = self.counts, self.cohort.rejected
        lines = [f"{counts.kept.films:,} films of {counts.kept.patients:,} patients kept."]
        lines += [
            f"  {finding}: {n.positive:,} positive, {n.negative:,} negative, "
            f"{n.unknown:,} unknown, {n.boxes:,} boxes"
            for finding, n in counts.kept.findings.items()
        ]
        if counts.rejected:
            listing = folder / REJECTED_FILE if folder else "the cohort's `rejected`"
            lines.append(f"{len(rejected):,} rejected, and listed in {listing}.")
        for _, first in rejected.drop_duplicates("reason").iterrows():
            reason, example = first["reason"], first["path"] or first["image_id"]
            such = f", such as {example}" if example else ""
            lines.append(f"  {reason}: {counts.rejected[reason]:,}{such}")
        return "\n".join([*lines, *counts.policies])

    def _save_signatures(self, path: Path) -> None:
        digests = self.cohort.images["sha256"]
        shape = (len(digests), SIGNATURE_SIZE, SIGNATURE_SIZE)
        # Film by film, so that memory doesn't grow with the cohort.
        with path.open("wb") as file:
            npy.write_array_header_1_0(
                file, {"descr": "|u1", "fortran_order": False, "shape": shape}
            )
            file.writelines(self.store.read(digest, SIGNATURE_SIZE).data for digest in digests)


def load_rejected(folder: Path) -> pd.DataFrame:
    sheet = read_sheet(folder / REJECTED_FILE, required=list(REJECTED), may_be_empty=True)
    return conform(sheet.cells, REJECTED)


def load_signatures(folder: Path) -> NDArray[np.uint8]:
    """Map the films' signatures, which are in the order of the images table."""
    stamp = folder / STAMP_FILE
    if (SignatureStamp.load(stamp).decoder if stamp.exists() else 1) != DECODER_VERSION:
        # The folder doesn't say where its films are, so they cannot be decoded again from here.
        log.warning(
            f"{folder} was ingested by a release that decodes some films differently, so copies "
            "of those may be missed.\nIngest it again before relying on this search."
        )
    return np.load(folder / SIGNATURES_FILE, mmap_mode="r")
