"""Where the boxed lesions are, and whether a model's heat maps or boxes point to them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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
from cxrgate.metrics.names import FIXED_POINT, POINTING_GAME
from cxrgate.metrics.pointing import with_fixed_point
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
        yield "lesion_area", partial(_mean_share, masks.mean(axis=(1, 2)), boxed.patients)
        if self.heat_maps is not None:
            parts = [finding] if finding in self.outputs else parts_of(finding)
            channels = [self.outputs.index(part) for part in parts]
            heat = np.array([_enlarged(self.heat_maps[row, channels]) for row in boxed.rows])
            # A blank map has nothing on the lesion.
            whole = heat.sum(axis=(1, 2)).clip(min=np.finfo(float).tiny)
            shares = (heat * masks).sum(axis=(1, 2)) / whole
            yield "heat_on_lesion", partial(_mean_share, shares, boxed.patients)


def _enlarged(maps: NDArray[np.float16]) -> FloatArray:
    heat = Image.fromarray(maps.max(axis=0).astype(np.float32))
    return np.asarray(heat.resize((GRID, GRID), Image.Resampling.BILINEAR), dtype=np.float64)


def _mean_share(shares: FloatArray, patients: IntArray) -> stats.Estimate:
    mean = float(shares.mean())
    se = clustered_se((shares - mean) / len(shares), patients)
    share = stats.Estimate.symmetric(mean, se, df=len(np.unique(patients)) - 1)
    return share.clipped()


def audit_figures(saliency: Saliency, findings: Sequence[str]) -> pd.DataFrame:
    """Measure the AUC, whole and in each stratum, and how well the model points to lesions."""
    return as_figures(
        {"finding": finding} | row for finding in findings for row in _figures(saliency, finding)
    )


def _figures(saliency: Saliency, finding: str) -> Iterator[Row]:
    cohort = saliency.cohort
    whole = TestSet.join(cohort, {_SCORER: saliency.predictions}, [finding])[finding]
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
    figures = Figures(with_fixed_point(whole, cohort.images), _SCORER)
    for metric in filter(figures.has, (FIXED_POINT, POINTING_GAME)):
        yield _row(metric, boxed, partial(figures.estimate, metric))


def _auc_of(cases: Cases) -> Measure:
    return partial(Figures(cases, _SCORER).estimate, "auc")


def _row(metric: str, sample: Sample, measure: Measure) -> Row:
    return {"metric": metric, **sample.counts(), **cells_of(measure, "estimate")}
