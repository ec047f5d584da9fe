"""Write new films' scores into a folder, with their boxes, refusals and pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.figure import Figure

from cxrgate.data.cohort import Cohort
from cxrgate.data.predictions import Predictions
from cxrgate.data.sheets import list_values, write_sheet
from cxrgate.data.tables import BOXES, TRUTH, conform, save_table
from cxrgate.deployment.predict import ABOUT, ScoredFilms
from cxrgate.errors import InputError
from cxrgate.imaging.triage import OUR_NAME
from cxrgate.report.gallery import PANEL_INCHES, FilmViewer, Overlay
from cxrgate.report.plots import grid_for
from cxrgate.report.text import Printout

LONGEST_STEM = 60


def draw_overlays(
    scored: ScoredFilms,
    findings: Sequence[str],
    thresholds: Mapping[str, float],
    notice: str | None,
    folder: Path,
) -> None:
    """Number the pictures, since films in different folders may share a name."""
    # The viewer finds files by whatever key this column holds.
    images = scored.images.assign(sha256=scored.images["image_id"])
    files = dict(zip(images["image_id"], map(Path, images["path"]), strict=True))
    viewer = FilmViewer(Cohort(images, conform([], TRUTH), conform([], BOXES)), findings, files)
    scores_of = scored.scores.groupby("image_id").indices
    marks = scored.detections
    marks_of = {} if marks is None else marks.groupby("image_id").indices
    shown = [finding for finding in findings if finding in thresholds or not thresholds]
    rows, columns = grid_for(len(shown))
    folder.mkdir(parents=True, exist_ok=True)

    for row, image_id in enumerate(images["image_id"]):
        own = Predictions(
            scored.scores.iloc[scores_of[image_id]],
            None if marks is None else marks.iloc[marks_of.get(image_id, [])],
        )
        overlay = Overlay(own, scored.heat_maps, thresholds)
        decisions = own.scores.set_index("finding")["decision"]
        size = max(columns, 2) * PANEL_INCHES, rows * PANEL_INCHES + 0.6
        figure = Figure(figsize=size, layout="constrained")
        figure.suptitle(notice or "Research software: no diagnosis.", fontsize=9)
        for number, finding in enumerate(shown, start=1):
            panel, call = figure.add_subplot(rows, columns, number), "no threshold"
            if finding in thresholds:
                call = "positive" if decisions[finding] == 1 else "negative"
            panel.set_title(f"{finding}: {call}", fontsize=10)
            viewer.show(panel, row)
            viewer.draw_overlay(panel, row, finding, overlay)
        stem = PurePosixPath(image_id).stem[:LONGEST_STEM]
        figure.savefig(
            folder / f"{row + 1:06}_{stem}.png", dpi=130, metadata={"Software": OUR_NAME}
        )


if TYPE_CHECKING:
    from cxrgate.models.bundle import BundledModel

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
