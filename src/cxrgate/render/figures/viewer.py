"""Draw one film on one panel: its pixels, its true boxes, and what a model made of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from cxrgate.imaging.geometry import paired_iou
from cxrgate.imaging.radiograph import read_radiograph, resize_for_model
from cxrgate.inference.predict import marks_to_show
from cxrgate.io.tables import CORNERS, Cohort, Predictions
from cxrgate.render.figures.pseudonyms import Pseudonyms

TRUTH_COLOUR, MARK_COLOUR = "#3ddc84", "#ffb000"
LARGEST_SIDE = 512


@dataclass(frozen=True)
class Overlay:
    """One model's output on a cohort."""

    predictions: Predictions
    heat_maps: NDArray[np.float16] | None
    thresholds: Mapping[str, float]
    kind_of_map: str = "Grad-CAM"


@dataclass(frozen=True)
class FilmViewer:
    """A cohort, and the files of those of its films that may be shown, by hash."""

    cohort: Cohort
    findings: Sequence[str]
    files: Mapping[str, Path]
    pseudonyms: Pseudonyms | None = None

    @property
    def films(self) -> pd.DataFrame:
        """The films that may be shown, indexed by their row in the images table."""
        images = self.cohort.images
        return images[images["sha256"].isin(self.files)].sort_values("sha256")

    def show(self, panel: Axes, row: int) -> None:
        film = self.cohort.images.iloc[row]
        pixels = read_radiograph(self.files[film["sha256"]])
        shrunk = resize_for_model(pixels, min(max(pixels.shape), LARGEST_SIDE))
        _show(panel, shrunk / 255, film, cmap="gray")
        if self.pseudonyms:
            _label(panel, self.pseudonyms.of(film), x=0.97, ha="right", fontsize=7)

    def draw_truth(self, panel: Axes, row: int, finding: str) -> None:
        boxes = _rows_of(self.cohort.boxes, self.cohort.images.iloc[row], finding)
        for corners in boxes[CORNERS].to_numpy():
            _outline(panel, corners, TRUTH_COLOUR, "--")

    def draw_overlay(self, panel: Axes, row: int, finding: str, overlay: Overlay) -> None:
        """Under the threshold, draw only the score: a box would pass for a call."""
        film, predictions = self.cohort.images.iloc[row], overlay.predictions
        score = _rows_of(predictions.scores, film, finding)["score"].item()
        is_called = score >= overlay.thresholds.get(finding, -np.inf)
        _label(panel, f"score {score:.2f}{'' if is_called else ', no call'}", x=0.03, fontsize=9)
        if is_called and overlay.heat_maps is not None:
            heat = overlay.heat_maps[row, self.findings.index(finding)].astype(np.float32)
            _show(panel, heat, film, cmap="inferno", alpha=0.4, interpolation="bilinear")
        for corners in self._marks(row, finding, overlay) if is_called else ():
            _outline(panel, corners, MARK_COLOUR)

    def misses_the_lesion(self, row: int, finding: str, overlay: Overlay) -> bool:
        """Whether there are true boxes and drawn ones, and none of them touch."""
        lesions = _rows_of(self.cohort.boxes, self.cohort.images.iloc[row], finding)[CORNERS]
        pairs = np.array(list(product(lesions.to_numpy(), self._marks(row, finding, overlay))))
        return bool(len(pairs)) and not paired_iou(pairs[:, 0], pairs[:, 1]).any()

    def _marks(self, row: int, finding: str, overlay: Overlay) -> NDArray[np.float64]:
        if overlay.predictions.detections is None:
            return np.empty((0, 4))
        own = _rows_of(overlay.predictions.detections, self.cohort.images.iloc[row], finding)
        shown = marks_to_show(own, overlay.thresholds.get(finding, np.inf))
        return shown[CORNERS].to_numpy(np.float64)


def _rows_of(table: pd.DataFrame, film: pd.Series, finding: str) -> pd.DataFrame:
    return table[(table["image_id"] == film["image_id"]) & (table["finding"] == finding)]


def _show(panel: Axes, values: NDArray[np.floating], film: pd.Series, **style: Any) -> None:
    panel.imshow(values, vmin=0, vmax=1, extent=(0, film["width"], film["height"], 0), **style)
    panel.set(xticks=[], yticks=[])


def _label(panel: Axes, text: str, *, x: float, **style: Any) -> None:
    backing = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 2}
    panel.text(x, 0.03, text, color="white", bbox=backing, transform=panel.transAxes, **style)


def _outline(panel: Axes, corners: NDArray[np.float64], colour: str, line: str = "-") -> None:
    x_min, y_min, x_max, y_max = corners
    width, height = x_max - x_min, y_max - y_min
    style: dict[str, Any] = {"fill": False, "color": colour, "linewidth": 1.5, "linestyle": line}
    panel.add_patch(Rectangle((x_min, y_min), width, height, **style))
