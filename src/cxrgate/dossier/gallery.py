"""Truth, Grad-CAM and detections side by side. No caption names a film or a patient."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from cxrgate.imaging.radiograph import read_radiograph
from cxrgate.tables import CORNERS, Cohort, Predictions

TRUTH_COLOUR, MARK_COLOUR = "#3ddc84", "#ffb000"
PANEL_INCHES = 2.5
MARKS_SHOWN = 3


@dataclass(frozen=True)
class Exhibit:
    """One model's output on a cohort."""

    predictions: Predictions
    heat_maps: NDArray[np.float16] | None


def draw_gallery(
    cohort: Cohort,
    exhibits: Mapping[str, Exhibit],
    findings: Sequence[str],
    *,
    files: Mapping[str, Path],
    title: str,
) -> Figure | None:
    """Draw a column per example and a row per model, from the films whose hash is in `files`."""
    examples = list(_examples(cohort, findings, files))
    if not examples:
        return None
    size = (max(len(examples), 3) * PANEL_INCHES, (1 + len(exhibits)) * PANEL_INCHES + 0.8)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, fontsize=11)
    grid = figure.subplots(1 + len(exhibits), len(examples), squeeze=False)

    for panels, (finding, row) in zip(grid.T, examples, strict=True):
        film = cohort.images.iloc[row]
        pixels = read_radiograph(files[film["sha256"]])
        for panel in panels:
            _show(panel, pixels, film, cmap="gray")
        panels[0].set_title(finding, fontsize=10)
        for corners in _rows_of(cohort.boxes, film, finding)[CORNERS].to_numpy():
            _outline(panels[0], corners, TRUTH_COLOUR)
        for panel, exhibit in zip(panels[1:], exhibits.values(), strict=True):
            if exhibit.heat_maps is not None:
                heat = exhibit.heat_maps[row, findings.index(finding)].astype(np.float32)
                _show(panel, heat, film, cmap="inferno", alpha=0.45, interpolation="bilinear")
            _draw_marks(panel, exhibit.predictions, film, finding)

    captions = [
        f"{model}: {'detections' if exhibit.heat_maps is None else 'Grad-CAM'}"
        for model, exhibit in exhibits.items()
    ]
    for panel, caption in zip(grid[:, 0], ["truth", *captions], strict=True):
        panel.set_ylabel(caption, fontsize=10)
    return figure


def _examples(
    cohort: Cohort, findings: Sequence[str], files: Mapping[str, Path]
) -> Iterator[tuple[str, int]]:
    """Choose positives, boxed ones first, by file hash: no model's output has a say."""
    images = cohort.images[cohort.images["sha256"].isin(files)].sort_values("sha256")
    positives = cohort.truth[cohort.truth["label"] == 1]
    shown = [finding for finding in findings if (positives["finding"] == finding).any()]
    for finding in shown:
        with_finding, boxed = (
            images["image_id"].isin(table.loc[table["finding"] == finding, "image_id"])
            for table in (positives, cohort.boxes)
        )
        rows = images.index[boxed if boxed.any() else with_finding][: max(1, 4 // len(shown))]
        yield from ((finding, row) for row in rows)
        images = images.drop(rows)


def _draw_marks(panel: Axes, predictions: Predictions, film: pd.Series, finding: str) -> None:
    score = _rows_of(predictions.scores, film, finding)["score"].item()
    backing = {"facecolor": "black", "alpha": 0.6, "linewidth": 0}
    panel.text(
        0.03, 0.04, f"score {score:.2f}", color="white", bbox=backing, transform=panel.transAxes
    )
    if predictions.detections is not None:
        marks = _rows_of(predictions.detections, film, finding).nlargest(MARKS_SHOWN, "score")
        for corners in marks.loc[marks["score"] >= score / 2, CORNERS].to_numpy():
            _outline(panel, corners, MARK_COLOUR)


def _rows_of(table: pd.DataFrame, film: pd.Series, finding: str) -> pd.DataFrame:
    return table[(table["image_id"] == film["image_id"]) & (table["finding"] == finding)]


def _show(panel: Axes, values: NDArray[np.float32], film: pd.Series, **style: Any) -> None:
    panel.imshow(values, vmin=0, vmax=1, extent=(0, film["width"], film["height"], 0), **style)
    panel.set(xticks=[], yticks=[])


def _outline(panel: Axes, corners: NDArray[np.float64], colour: str) -> None:
    x_min, y_min, x_max, y_max = corners
    width, height = x_max - x_min, y_max - y_min
    panel.add_patch(Rectangle((x_min, y_min), width, height, fill=False, color=colour, lw=1.5))
