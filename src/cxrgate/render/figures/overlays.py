"""Draw new films with what a model made of them, a panel per finding."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from matplotlib.figure import Figure

from cxrgate.imaging.triage import OUR_NAME
from cxrgate.inference.api import ScoredFilms
from cxrgate.io.tables import BOXES, TRUTH, Cohort, Predictions, conform
from cxrgate.render.figures.gallery import PANEL_INCHES
from cxrgate.render.figures.plots import grid_for
from cxrgate.render.figures.viewer import FilmViewer, Overlay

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
