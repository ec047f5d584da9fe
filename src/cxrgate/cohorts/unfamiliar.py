"""Warn of the films of a cohort that are laid out unlike the rest."""

import logging
from functools import partial
from pathlib import Path

from cxrgate.cohorts.ingested import Ingested
from cxrgate.imaging.copies import SIGNATURE_SIZE
from cxrgate.imaging.guard import FilmGuard
from cxrgate.io.sheets import write_sheet

log = logging.getLogger(__name__)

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
