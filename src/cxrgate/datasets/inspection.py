"""Show a new cohort's films to its user: a contact sheet, and those that look unlike the rest."""

import math
from functools import partial

import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from cxrgate.data.cohort import Cohort
from cxrgate.data.tables import CORNERS
from cxrgate.datasets.pixels import PixelStore, source_files
from cxrgate.imaging.copies import SIGNATURE_SIZE
from cxrgate.imaging.guard import FilmGuard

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


def unfamiliar_films(cohort: Cohort, store: PixelStore) -> pd.DataFrame:
    """List the films that a guard fitted on this cohort marks. A few odd ones don't mislead it."""
    films, read = cohort.images[["image_id", "path"]], partial(store.read, size=SIGNATURE_SIZE)
    digests = cohort.images["sha256"].tolist()
    guard = FilmGuard.fit(len(digests), lambda row: read(digests[row]))
    return films.head(0) if guard is None else films.loc[guard.marks(map(read, digests))]
