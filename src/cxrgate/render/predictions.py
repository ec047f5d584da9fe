"""Write new films' scores into a folder, with their boxes, refusals and pictures."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from cxrgate.errors import InputError
from cxrgate.inference.api import ABOUT, ScoredFilms
from cxrgate.io.sheets import list_values, write_sheet
from cxrgate.io.tables import save_table
from cxrgate.render.text_tables import Printout

if TYPE_CHECKING:
    from cxrgate.ready.model import BundledModel

TABLES = [f"{name}.{kind}" for name in ("scores", "detections") for kind in ("parquet", "csv")]
REJECTED, OVERLAYS, DICOM_LISTING = "rejected.csv", "overlays", "dicom.csv"
PICTURES = f"{OVERLAYS}/{'[0-9]' * 6}_*.png"


def save_predictions(
    scored: ScoredFilms, model: "BundledModel", folder: Path, *, overlays: bool
) -> Printout:
    """Give the lines that say what was written, and how far the model was checked."""
    if scored.images.empty and (folder / TABLES[0]).exists():
        raise InputError(
            f"No film could be scored ({scored.reasons}), so {folder} keeps an earlier run's "
            "results.\nGive frontal chest films, or another folder for a list of these."
        )
    # A folder never mixes two runs' results.
    for stale in (*map(folder.joinpath, [*TABLES, DICOM_LISTING]), *folder.glob(PICTURES)):
        stale.unlink(missing_ok=True)
    write_sheet(scored.rejected.assign(model_version=model.version), folder / REJECTED)
    if scored.images.empty:
        raise InputError(
            f"No film could be scored ({scored.reasons}; see {folder / REJECTED}).\n"
            "Give frontal chest films."
        )
    about = scored.images.set_index("image_id")[list(ABOUT)]
    for name, table in {"scores": scored.scores, "detections": scored.detections}.items():
        if table is not None:
            stamped = table.assign(model_version=model.version).join(about, on="image_id")
            save_table(stamped, folder / f"{name}.parquet")
            write_sheet(stamped, folder / f"{name}.csv")
    if overlays:
        from cxrgate.render.figures.overlays import draw_overlays

        draw_overlays(scored, model.findings, model.thresholds, model.notice, folder / OVERLAYS)

    lines = [
        f"{len(scored.images):,} films scored by {model.version}, in {folder}. {_gating(model)}"
    ]
    if len(scored.rejected):
        lines.append(f"The films with no score are listed in {folder / REJECTED}.")
    if about["unfamiliar"].isna().all():
        lines.append("The model has no guard, so no film was checked for being unfamiliar.")
    if model.notice:
        lines.append(f"The model's training: {model.notice}")
    return lines


def save_dicom_listing(listing: pd.DataFrame, folder: Path) -> Printout:
    write_sheet(listing, folder / DICOM_LISTING)
    refused = listing[listing["refusal"] != ""]
    lines = [
        f"{len(listing) - len(refused):,} films have DICOM results: see {folder / DICOM_LISTING}."
    ]
    for why, films in refused.groupby("refusal")["image_id"]:
        lines.append(f"No DICOM results for {list_values(films)}: {why}.")
    return lines


def _gating(model: "BundledModel") -> str:
    if model.approved_findings is None:
        return "A bundle alone does not show that it passed the gates."
    return f"Findings that it passed the gates for: {', '.join(model.approved_findings) or 'none'}."
