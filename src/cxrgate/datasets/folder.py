"""Write a cohort's folder: its tables, signatures, counts, rejected rows and contact sheet."""

import logging
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from cxrgate.data.cohort import Cohort
from cxrgate.data.counts import COUNTS_FILE, IngestCounts
from cxrgate.data.files import Record
from cxrgate.data.sheets import read_sheet, write_sheet
from cxrgate.data.tables import CORNERS, REJECTED, conform
from cxrgate.datasets.pixels import PixelStore, source_files
from cxrgate.errors import InputError
from cxrgate.imaging.copies import SIGNATURE_SIZE
from cxrgate.imaging.guard import FilmGuard
from cxrgate.imaging.radiograph import DECODER_VERSION

log = logging.getLogger(__name__)

FILMS, COLUMNS = 24, 6
TILE, CAPTION, GAP = 256, 34, 6
BOX_COLOUR = "#3ddc84"
CAPTION_LETTERS = 42


def draw_contact_sheet(cohort: Cohort, store: PixelStore) -> Image.Image:
    """Show boxed films of every finding, and then others, in the order of their hashes."""
    images = cohort.images.sort_values("sha256")
    boxed = cohort.boxes.merge(images[["image_id", "sha256"]]).sort_values("sha256")
    each = FILMS * 3 // 4 // max(1, boxed["finding"].nunique())
    first = images["image_id"].isin(boxed.groupby("finding").head(max(1, each))["image_id"])
    chosen = pd.concat([images[first], images[~first].head(FILMS)]).head(FILMS)
    shown = cohort.subset(chosen["image_id"])
    store.pack(source_files(shown), [TILE])

    width, height = TILE + GAP, TILE + CAPTION + GAP
    page = Image.new("RGB", (COLUMNS * width, math.ceil(len(chosen) / COLUMNS) * height))
    for number, (_, film) in enumerate(chosen.iterrows()):
        row, column = divmod(number, COLUMNS)
        tile = _tile(film, shown.subset([film["image_id"]]), store)
        page.paste(tile, (column * width + GAP // 2, row * height + GAP // 2))
    return page


def _tile(film: pd.Series, own: Cohort, store: PixelStore) -> Image.Image:
    scale = TILE / max(film["width"], film["height"])
    size = math.ceil(film["width"] * scale), math.ceil(film["height"] * scale)
    tile = Image.new("RGB", (TILE, TILE + CAPTION))
    tile.paste(Image.fromarray(store.read(film["sha256"], TILE)).resize(size))
    pen, font = ImageDraw.Draw(tile), ImageFont.load_default(11)
    for finding, *corners in own.boxes[["finding", *CORNERS]].itertuples(index=False):
        left, top, right, bottom = (corner * scale for corner in corners)
        # Boxes aren't validated yet, and `rectangle` would raise on swapped corners.
        pen.polygon([(left, top), (right, top), (right, bottom), (left, bottom)], None, BOX_COLOUR)
        pen.text(
            (left + 2, top + 1), finding, BOX_COLOUR, font, stroke_width=1, stroke_fill="black"
        )
    positive = ", ".join(own.truth.loc[own.truth["label"] == 1, "finding"]) or "no positive label"
    caption = f"{film['image_id'][-CAPTION_LETTERS:]}\n{positive}"
    pen.text((0, TILE + 2), caption, "white", font)
    return tile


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


UNFAMILIAR_FILE = "unfamiliar.csv"


def warn_of_unfamiliar_films(ingested: Ingested, folder: Path | None) -> None:
    """No model has a guard yet, so fit one on the cohort. A few odd films don't mislead it."""
    if not ingested.cohort.has_films:
        return
    images, read = ingested.cohort.images, partial(ingested.store.read, size=SIGNATURE_SIZE)
    digests = images["sha256"].tolist()
    if folder:
        (folder / UNFAMILIAR_FILE).unlink(missing_ok=True)
    if (guard := FilmGuard.fit(len(digests), lambda row: read(digests[row]))) is None:
        return
    if (marked := images.loc[guard.marks(map(read, digests)), ["image_id", "path"]]).empty:
        return
    if folder:
        write_sheet(marked, folder / UNFAMILIAR_FILE)
    log.warning(
        f"Films that look unlike the others, and are kept: {len(marked):,}, such as "
        f"{marked['path'].iloc[0]}. They may be turned, inverted, lateral or of no chest."
        + (f"\nLook at those in {folder / UNFAMILIAR_FILE}." if folder else "")
    )


def refuse_linked_folders(source: Path) -> None:
    """DVC follows a link to a file, but not one to a folder, so it would miss a changed film."""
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
