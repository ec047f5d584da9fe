"""Draw new films with what a model made of them, a panel per finding."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import pandas as pd
from matplotlib.figure import Figure

from cxrgate.inference.predict import Output
from cxrgate.io.tables import BOXES, TRUTH, Cohort, conform
from cxrgate.models.manifest import BundleManifest
from cxrgate.render.figures.gallery import PANEL_INCHES
from cxrgate.render.figures.plots import grid_for
from cxrgate.render.figures.viewer import FilmViewer, Overlay

LONGEST_STEM = 60


def draw_overlays(
    images: pd.DataFrame,
    files: Mapping[str, Path],
    output: Output,
    manifest: BundleManifest,
    folder: Path,
    *,
    first: int,
) -> None:
    """Number the pictures from `first`, since films in different folders may share a name."""
    # The lightbox finds files by whatever key this column holds.
    unlabelled = Cohort(
        images.assign(sha256=images["image_id"]), conform([], TRUTH), conform([], BOXES)
    )
    viewer = FilmViewer(unlabelled, manifest.findings, files)
    overlay = Overlay(output.predictions, output.heat_maps, manifest.thresholds)
    scores = output.predictions.scores.set_index(["image_id", "finding"])["score"]
    shown = [finding for finding in manifest.findings if finding in manifest.thresholds]
    rows, columns = grid_for(len(shown))
    folder.mkdir(parents=True, exist_ok=True)

    for row, image_id in enumerate(images["image_id"]):
        size = max(columns, 2) * PANEL_INCHES, rows * PANEL_INCHES + 0.6
        figure = Figure(figsize=size, layout="constrained")
        figure.suptitle(manifest.notice or "Research software: no diagnosis.", fontsize=9)
        for number, finding in enumerate(shown, start=1):
            panel = figure.add_subplot(rows, columns, number)
            is_called = scores[image_id, finding] >= manifest.thresholds[finding]
            panel.set_title(f"{finding}: {'positive' if is_called else 'negative'}", fontsize=10)
            viewer.show(panel, row)
            viewer.draw_overlay(panel, row, finding, overlay, with_marks=is_called)
        stem = PurePosixPath(image_id).stem[:LONGEST_STEM]
        figure.savefig(folder / f"{first + row:06}_{stem}.png", dpi=130)
