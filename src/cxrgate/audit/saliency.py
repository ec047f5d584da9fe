"""Where the boxed lesions are, and whether a model's heat maps or boxes point to them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from cxrgate import stats
from cxrgate.audit.figures import as_figures
from cxrgate.data.cohort import Cohort
from cxrgate.data.findings import parts_of
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import CORNERS
from cxrgate.data.test_set import Cases, Sample, TestSet
from cxrgate.imaging.surround import Mask
from cxrgate.metrics.figures import Figures, Row, cells_of
from cxrgate.metrics.subgroups import subgroups_of
from cxrgate.stats.estimates import FloatArray, IntArray, clustered_se
from cxrgate.stats.geometry import BoxArray

GRID = 128
_SCORER = "model"

type Measure = Callable[[], stats.Estimate]


def box_mask(boxes: BoxArray, size: int) -> Mask:
    """Mark every pixel that one of the boxes, in shares of the film, touches."""
    mask = np.zeros((size, size), dtype=bool)
    low, high = np.floor(boxes[:, :2] * size), np.ceil(boxes[:, 2:] * size)
    for left, top, right, bottom in np.hstack([low, high]).clip(0, size).astype(int):
        mask[top:bottom, left:right] = True
    return mask


def lesions_by_row(cohort: Cohort, finding: str | None = None) -> dict[int, BoxArray]:
    """Map each boxed film's row to its boxes, in shares of the film: one finding's, or all."""
    boxes = cohort.boxes
    if finding:
        boxes = boxes[boxes["finding"].isin([finding, *parts_of(finding)])]
    films = cohort.images[["image_id", "width", "height"]].assign(row=range(len(cohort.images)))
    boxes = boxes.merge(films)
    shares = boxes[CORNERS].to_numpy() / boxes[["width", "height"] * 2].to_numpy(np.float64)
    return {int(str(row)): shares[own] for row, own in boxes.groupby("row").indices.items()}


@dataclass(frozen=True)
class Saliency:
    """A model's boxes on a cohort and, from a classifier, its maps for each of `outputs`."""

    cohort: Cohort
    predictions: Predictions
    heat_maps: NDArray[np.float16] | None
    outputs: Sequence[str]

    def measures(self, finding: str, boxed: Sample) -> Iterator[tuple[str, Measure]]:
        """Yield each metric's name, and a function that measures it on the `boxed` films."""
        lesions = lesions_by_row(self.cohort, finding)
        masks = np.array([box_mask(lesions[row], GRID) for row in boxed.rows])
        parts = [finding] if finding in self.outputs else parts_of(finding)
        yield "lesion_area", partial(_mean_share, masks.mean(axis=(1, 2)), boxed.patients)
        # Like the fixed box, it is fitted to the lesions that it is scored on.
        each_pixel = masks.reshape(len(masks), -1)
        at_fixed_point = each_pixel[:, each_pixel.sum(axis=0).argmax()]
        yield "fixed_point", partial(stats.proportion, at_fixed_point, patients=boxed.patients)
        if self.heat_maps is None:
            hits = self._top_box_centres(parts, boxed.rows, masks)
        else:
            channels = [self.outputs.index(part) for part in parts]
            heat = np.array([_enlarged(self.heat_maps[row, channels]) for row in boxed.rows])
            heat, masks = heat.reshape(len(heat), -1), masks.reshape(len(masks), -1)
            # A blank map has nothing on the lesion, and points nowhere.
            shares = (heat * masks).sum(axis=1) / heat.sum(axis=1).clip(min=np.finfo(float).tiny)
            hits = masks[np.arange(len(masks)), heat.argmax(axis=1)] & heat.any(axis=1)
            yield "heat_on_lesion", partial(_mean_share, shares, boxed.patients)
        yield "pointing_game", partial(stats.proportion, hits, patients=boxed.patients)

    def _top_box_centres(
        self, parts: Sequence[str], rows: IntArray, masks: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Tell for each film whether the centre of its top box is within its mask."""
        hits = np.zeros(len(rows), dtype=bool)
        if (marks := self.predictions.detections) is not None:
            marks = marks[marks["finding"].isin(parts)].sort_values("score", kind="stable")
            films = self.cohort.images.iloc[rows][["image_id", "width", "height"]]
            top = films.assign(film=range(len(rows))).merge(
                marks.drop_duplicates("image_id", keep="last")
            )
            centres = top[CORNERS].to_numpy().reshape(-1, 2, 2).mean(axis=1)
            cells = centres / top[["width", "height"]].to_numpy(np.float64) * GRID
            x, y = cells.astype(int).clip(0, GRID - 1).T
            hits[top["film"]] = masks[top["film"], y, x]
        return hits


def _enlarged(maps: NDArray[np.float16]) -> FloatArray:
    heat = Image.fromarray(maps.max(axis=0).astype(np.float32))
    return np.asarray(heat.resize((GRID, GRID), Image.Resampling.BILINEAR), dtype=np.float64)


def _mean_share(shares: FloatArray, patients: IntArray) -> stats.Estimate:
    mean = float(shares.mean())
    se = clustered_se((shares - mean) / len(shares), patients)
    share = stats.Estimate.symmetric(mean, se, df=len(np.unique(patients)) - 1)
    return replace(
        share, low=float(np.clip(share.low, 0, 1)), high=float(np.clip(share.high, 0, 1))
    )


def audit_figures(saliency: Saliency, findings: Sequence[str]) -> pd.DataFrame:
    """Measure the AUC, whole and in each stratum, and how well the model points to lesions."""
    return as_figures(
        {"finding": finding} | row for finding in findings for row in _figures(saliency, finding)
    )


def _figures(saliency: Saliency, finding: str) -> Iterator[Row]:
    cohort = saliency.cohort
    scores = {_SCORER: Predictions(saliency.predictions.scores, failed=saliency.predictions.failed)}
    whole = TestSet.join(cohort, scores, [finding])[finding]
    yield _row("auc", whole.labelled, _auc_of(whole))
    for stratum in subgroups_of(cohort.images):
        if not stratum.films.all():
            within = whole.filter(stratum.films)
            names: Row = {"variable": stratum.variable, "group": stratum.group}
            yield names | _row("auc_in_stratum", within.labelled, _auc_of(within))

    boxed = whole.localisable.where(whole.localisable.labels)
    # Boxes are laid on a film by its size, which a cohort of labels alone may not give.
    if len(boxed.rows) and "width" in cohort.images and cohort.images["width"].notna().all():
        yield from (
            _row(name, boxed, measure) for name, measure in saliency.measures(finding, boxed)
        )


def _auc_of(cases: Cases) -> Measure:
    return partial(Figures(cases, _SCORER).estimate, "auc")


def _row(metric: str, sample: Sample, measure: Measure) -> Row:
    return {"metric": metric, **sample.counts(), **cells_of(measure, "estimate")}
