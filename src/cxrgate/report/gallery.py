"""Choose films to show, and draw each with its true boxes and a model's output."""

import hmac
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from cxrgate.data.cohort import Cohort
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import CORNERS
from cxrgate.imaging.radiograph import read_radiograph, resize_for_model
from cxrgate.models.predict import marks_to_show
from cxrgate.stats.geometry import paired_iou

LETTERS = 10


class Pseudonyms:
    """Names for films that only the holder of a local key can trace back."""

    def __init__(self, key_file: Path) -> None:
        if not key_file.exists():
            key_file.touch(mode=0o600)
            key_file.write_text(secrets.token_hex(32))
        self._key = key_file.read_bytes()
        self._given: dict[str, tuple[str, str]] = {}

    def of(self, film: pd.Series) -> str:
        # Keyed, since anyone could hash every plausible file name.
        name = f"{film['cohort']}/{film['image_id']}"
        pseudonym = hmac.digest(self._key, name.encode(), "sha256").hex()[:LETTERS]
        self._given[pseudonym] = film["cohort"], film["image_id"]
        return pseudonym

    def table(self) -> pd.DataFrame:
        rows = [(pseudonym, *film) for pseudonym, film in sorted(self._given.items())]
        return pd.DataFrame(rows, columns=["pseudonym", "cohort", "image_id"], dtype="str")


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
        """Draw a film, with its pseudonym if there are any."""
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

    def draw_score(self, panel: Axes, score: float) -> None:
        _label(panel, f"score {score:.2f}", x=0.03, fontsize=9)

    def draw_overlay(self, panel: Axes, row: int, finding: str, overlay: Overlay) -> None:
        """Draw the score and, for a call only, the heat map and boxes, which would imply one."""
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


PANEL_INCHES = 2.5


def side_by_side(viewer: FilmViewer, overlays: Mapping[str, Overlay], title: str) -> Figure | None:
    """Draw a column per example, with its truth on top and a row for each model."""
    examples = list(_examples(viewer))
    if not examples:
        return None
    size = (max(len(examples), 3) * PANEL_INCHES, (1 + len(overlays)) * PANEL_INCHES + 0.8)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, fontsize=11)
    grid = figure.subplots(1 + len(overlays), len(examples), squeeze=False)
    for panels, (finding, row) in zip(grid.T, examples, strict=True):
        for panel in panels:
            viewer.show(panel, row)
        panels[0].set_title(finding, fontsize=10)
        viewer.draw_truth(panels[0], row, finding)
        for panel, overlay in zip(panels[1:], overlays.values(), strict=True):
            viewer.draw_overlay(panel, row, finding, overlay)

    captions = [f"{model}: {_shown_of(overlay)}" for model, overlay in overlays.items()]
    for panel, caption in zip(grid[:, 0], ["truth", *captions], strict=True):
        panel.set_ylabel(caption, fontsize=10)
    return figure


def hits_and_errors(viewer: FilmViewer, overlay: Overlay, finding: str) -> Figure | None:
    """Draw the median true call, the worst miss and the worst false alarm, at the threshold."""
    truth, scores = (
        table[table["finding"] == finding].set_index("image_id")
        for table in (viewer.cohort.truth, overlay.predictions.scores)
    )
    films = viewer.films[["image_id"]].join(truth["label"], on="image_id").dropna()
    films = films.join(scores["score"], on="image_id").sort_values("score", kind="stable")
    if films.empty or finding not in overlay.thresholds:
        return None
    called, positive = films["score"] >= overlay.thresholds[finding], films["label"] == 1
    hits = films.index[called & positive]
    choices = {
        "A typical true call": hits[len(hits) // 2 :],
        "The worst miss": films.index[~called & positive],
        "The worst false alarm": films.index[called & ~positive][::-1],
    }

    figure = Figure(figsize=(3 * PANEL_INCHES, PANEL_INCHES + 0.2))
    figure.subplots_adjust(0.005, 0.005, 0.995, 0.91, wspace=0.02)
    for panel, (title, rows) in zip(figure.subplots(1, 3), choices.items(), strict=True):
        panel.set_title(title, fontsize=9, pad=3)
        if rows.empty:
            panel.set_axis_off()
            panel.text(0.5, 0.5, "none", ha="center", color="0.5")
            continue
        if called[rows[0]] and viewer.misses_the_lesion(rows[0], finding, overlay):
            panel.set_title(f"{title}, boxed off the lesion", fontsize=9, pad=3)
        viewer.show(panel, rows[0])
        viewer.draw_overlay(panel, rows[0], finding, overlay)
        viewer.draw_truth(panel, rows[0], finding)
    return figure


def _shown_of(overlay: Overlay) -> str:
    if overlay.heat_maps is not None:
        return overlay.kind_of_map
    return "score only" if overlay.predictions.detections is None else "detections"


def _examples(viewer: FilmViewer) -> Iterator[tuple[str, int]]:
    """Choose positive films, boxed ones first, in the order of their hashes and not by score."""
    images, cohort = viewer.films, viewer.cohort
    positives = cohort.truth[cohort.truth["label"] == 1]
    shown = [name for name in viewer.findings if (positives["finding"] == name).any()]
    for finding in shown:
        with_finding, boxed = (
            images["image_id"].isin(table.loc[table["finding"] == finding, "image_id"])
            for table in (positives, cohort.boxes)
        )
        rows = images.index[boxed if boxed.any() else with_finding][: max(1, 4 // len(shown))]
        yield from ((finding, row) for row in rows)
        images = images.drop(rows)
