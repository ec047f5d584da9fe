"""Write a cohort's folder: its tables, signatures, counts, rejected rows and contact sheet."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from numpy.typing import NDArray

from cxrgate.data.cohort import COHORT_FILE, READS_FILE, Cohort
from cxrgate.data.counts import COUNTS_FILE, IngestCounts
from cxrgate.data.files import Record
from cxrgate.data.sheets import read_sheet, write_sheet
from cxrgate.data.tables import REJECTED, conform
from cxrgate.datasets.pixels import PixelStore
from cxrgate.errors import InputError
from cxrgate.imaging import DECODER_VERSION
from cxrgate.imaging.copies import SIGNATURE_SIZE
from cxrgate.migrations.cohort import UNSTAMPED_DECODER

log = logging.getLogger(__name__)

REJECTED_FILE = "rejected.csv"
UNFAMILIAR_FILE = "unfamiliar.csv"
CONTACT_SHEET_FILE = "contact_sheet.png"
SIGNATURES_FILE = "signatures.npy"
STAMP_FILE = "signatures.json"


class SignatureStamp(Record):
    """Which decoder the signatures beside it came from."""

    format_version: Literal[1] = 1
    decoder: int


def cohort_files(folder: Path) -> list[Path]:
    """List every file that ingest may write."""
    extras = REJECTED_FILE, UNFAMILIAR_FILE, CONTACT_SHEET_FILE, SIGNATURES_FILE, STAMP_FILE
    names = COUNTS_FILE, COHORT_FILE, READS_FILE, *extras
    return [*map(folder.joinpath, names), *Cohort.files(folder)]


def save_cohort(cohort: Cohort, store: PixelStore, folder: Path) -> None:
    """Write a cohort that was just read, with what ingest found out about it."""
    # The images table goes first and comes back last, since without it a folder is no cohort.
    Cohort.files(folder)[0].unlink(missing_ok=True)
    write_sheet(cohort.rejected, folder / REJECTED_FILE)
    IngestCounts.of(cohort).save(folder / COUNTS_FILE)
    if cohort.has_films:
        # Here, so that a cohort of labels alone loads no imaging library.
        from cxrgate.datasets.inspection import draw_contact_sheet

        draw_contact_sheet(cohort, store).save(folder / CONTACT_SHEET_FILE)
        _save_signatures(cohort.images["sha256"], store, folder / SIGNATURES_FILE)
        SignatureStamp(decoder=DECODER_VERSION).save(folder / STAMP_FILE)
    cohort.save(folder)


def _save_signatures(digests: "pd.Series[str]", store: PixelStore, path: Path) -> None:
    shape = (len(digests), SIGNATURE_SIZE, SIGNATURE_SIZE)
    # Film by film, so that memory doesn't grow with the cohort.
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        file.writelines(store.read(digest, SIGNATURE_SIZE).data for digest in digests)


def summarise(cohort: Cohort, folder: Path | None = None) -> str:
    """Count what ingest kept and what it did not. `folder` is where it was saved, if it was."""
    counts, rejected = IngestCounts.of(cohort), cohort.rejected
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
    return "\n".join([*lines, *cohort.notes])


def load_rejected(folder: Path) -> pd.DataFrame:
    sheet = read_sheet(folder / REJECTED_FILE, required=list(REJECTED), may_be_empty=True)
    return conform(sheet.cells, REJECTED)


def load_signatures(folder: Path) -> NDArray[np.uint8]:
    """Map the films' signatures, which are in the order of the images table."""
    stamp = folder / STAMP_FILE
    decoder = SignatureStamp.load(stamp).decoder if stamp.exists() else UNSTAMPED_DECODER
    if decoder != DECODER_VERSION:
        # The folder doesn't say where its films are, so they cannot be decoded again from here.
        log.warning(
            f"{folder} was ingested by a release that decodes some films differently, so copies "
            "of those may be missed.\nIngest it again before relying on this search."
        )
    return np.load(folder / SIGNATURES_FILE, mmap_mode="r")


def warn_of_unfamiliar_films(cohort: Cohort, store: PixelStore, folder: Path | None) -> None:
    """Warn of films that look unlike the cohort's others, and list them in the folder."""
    if not cohort.has_films:
        return
    from cxrgate.datasets.inspection import unfamiliar_films

    if folder:
        (folder / UNFAMILIAR_FILE).unlink(missing_ok=True)
    if (marked := unfamiliar_films(cohort, store)).empty:
        return
    if folder:
        write_sheet(marked, folder / UNFAMILIAR_FILE)
    log.warning(
        f"Films that look unlike the others, and are kept: {len(marked):,}, such as "
        f"{marked['path'].iloc[0]}. They may be turned, inverted, lateral or of no chest."
        + (f"\nLook at those in {folder / UNFAMILIAR_FILE}." if folder else "")
    )


def refuse_linked_folders(source: Path) -> None:
    """Refuse a link to a folder outside the source, behind which DVC would miss a change."""
    inside = source.resolve()
    for parent, folders, _ in os.walk(source):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for folder in map(Path(parent).joinpath, sorted(folders)):
            if not folder.resolve().is_relative_to(inside):
                raise InputError(
                    f"{folder} is a link to a folder, and DVC does not version what is behind one."
                    "\nMove the folder to where the link is, or mount it there."
                )


def warn_of_films_outside(source: Path, films: Iterable[Path]) -> None:
    inside = f"{os.path.normpath(source)}{os.sep}"
    if outside := [film for film in films if not os.path.normpath(film).startswith(inside)]:
        log.warning(
            f"{len(outside):,} films, such as {outside[0]}, are outside {source}, so DVC will "
            "neither version them nor notice a change.\nMove them into that folder."
        )
