"""The pointing game (Zhang et al. 2018): is a model's one point on a film within a lesion's box?

A heat map points with its peak, and a model without one with the centre of its top box. The
baseline is one point, in the same place on every film. It reads nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.data.tables import PEAKS, conform
from cxrgate.data.test_set import Cases
from cxrgate.metrics.fixed_box import film_sizes
from cxrgate.metrics.names import FIXED_POINT, POINTING_LEAD
from cxrgate.stats.estimates import (
    TAIL,
    BoolArray,
    Estimate,
    FloatArray,
    IntArray,
    Linearised,
    NotEstimableError,
    clustered_se,
    no_surer_than,
    no_surer_than_agreement,
    wilson,
)
from cxrgate.stats.weighted import allowing_for_unseen, effective_patients, unseen_share

# The baseline's name among the models. The brackets keep it apart from any of theirs.
EVERYWHERE = "(fixed point)"
# Along each axis. The search is exact for up to half as many lesions.
MOST_PLACES = 512


def peaks_of(
    maps: NDArray[np.float16], scores: FloatArray, images: pd.DataFrame, findings: Sequence[str]
) -> pd.DataFrame:
    """Give the centre of each map's hottest cell, in its film's pixels. A blank map has none.

    `maps` is (films, findings, rows, columns) over each whole film. Of cells that tie, as in a
    saturated map, the one nearest their middle is taken.
    """
    cells = np.indices(maps.shape[2:])[::-1].reshape(2, -1).T + 0.5
    heat = maps.reshape(-1, len(cells))
    hottest = heat == heat.max(axis=1, keepdims=True)
    middles = hottest @ cells / hottest.sum(axis=1, keepdims=True)
    # The squared distance, less a term that is the same for every cell.
    distances = np.square(cells).sum(axis=1) - 2 * middles @ cells.T
    shares = cells[np.where(hottest, distances, np.inf).argmin(axis=1)] / maps.shape[:1:-1]
    x, y = (shares * images[["width", "height"]].to_numpy(np.float64).repeat(len(findings), 0)).T
    peaks = {
        "image_id": images["image_id"].to_numpy().repeat(len(findings)),
        "finding": np.tile(findings, len(images)),
        **{"x": x, "y": y, "score": scores.ravel()},
    }
    return conform(pd.DataFrame(peaks)[heat.any(axis=1)], PEAKS)


def hits_of(cases: Cases, model: str) -> BoolArray:
    """Mark the localisable films on which a model's point is within a lesion's box."""
    sample = cases.localisable
    if not sample.labels.any():
        raise NotEstimableError("no boxed lesions")
    pointed, given = sample.own(cases.points[model])
    points = np.full((len(sample.rows), 2), np.nan)
    points[pointed] = given
    films, corners = sample.own(cases.lesion_boxes)
    within = ((corners[:, :2] <= points[films]) & (points[films] <= corners[:, 2:])).all(axis=1)
    return np.bincount(films[within], minlength=len(points)) > 0


def linearised_hits(cases: Cases, model: str) -> Linearised:
    sample = cases.localisable
    return Linearised.mean(hits_of(cases, model), sample.weights * sample.labels)


def with_fixed_point(cases: Cases, images: pd.DataFrame) -> Cases:
    """Add the baseline's points under `EVERYWHERE`, if there are lesions and a model that points.

    Like the fixed box, it is fitted to the very lesions that it is scored on, which flatters it.
    """
    sample = cases.localisable.where(cases.localisable.labels)
    films, corners = sample.own(cases.lesion_boxes)
    if not (cases.points and len(films)):
        return cases
    sizes = film_sizes(images, cases.localisable)[cases.localisable.labels]
    point = best_point(corners / np.tile(sizes[films], 2), films, sample.weights)
    everywhere = np.column_stack([sample.rows, point * sizes]).astype(np.float64)
    return replace(cases, points=cases.points | {EVERYWHERE: everywhere})


def best_point(lesions: FloatArray, films: IntArray, weights: FloatArray) -> FloatArray:
    """Find the point that is within a lesion on the most films, each counted by its weight."""
    places, spans = [], []
    for ends in (lesions[:, ::2], lesions[:, 1::2]):
        # Between two neighbouring edges, every place is within the same lesions.
        edges = np.unique(ends)
        between = (edges[1:] + edges[:-1]) / 2 if len(edges) > 1 else edges
        places.append(between[:: 1 + (len(between) - 1) // MOST_PLACES])
        spans.append(places[-1].searchsorted(ends))
    total = np.zeros([len(own) for own in places])
    counted_for = np.full(total.shape, -1)
    for lesion in films.argsort():
        box, film = tuple(slice(*own[lesion]) for own in spans), films[lesion]
        total[box] += weights[film] * (counted_for[box] != film)
        counted_for[box] = film
    column, row = np.unravel_index(total.argmax(), total.shape)
    return np.array([places[0][column], places[1][row]])


def mean_pointing(
    findings: Sequence[Cases], model: str, metric: str, *, alpha: float = TAIL
) -> Estimate:
    """Average a pointing figure over findings, whose cases have the fixed point.

    A patient's errors are summed over the findings, since one patient may have several.
    """

    def figure(cases: Cases) -> Linearised:
        ours, fixed = (linearised_hits(cases, own) for own in (model, EVERYWHERE))
        return {FIXED_POINT: fixed, POINTING_LEAD: ours - fixed}.get(metric, ours)

    figures, samples = list(map(figure, findings)), [own.localisable for own in findings]
    ill = np.concatenate([own.labels for own in samples])
    patients = np.concatenate([own.patients for own in samples])[ill]
    weights = np.concatenate([own.weights for own in samples])[ill]
    influence = np.concatenate([own.influence for own in figures])[ill] / len(figures)
    value, se = fmean(own.value for own in figures), clustered_se(influence, patients)
    people, least = effective_patients(weights, patients), -1 if metric == POINTING_LEAD else 0
    mean = Estimate.symmetric(value, se, df=max(1, people - 1), tail=alpha)
    unseen = fmean(unseen_share(own.labels, own.weights, tail=alpha) for own in samples)
    mean = allowing_for_unseen(mean, unseen, least=least, most=1)
    if metric == POINTING_LEAD:
        mean = no_surer_than_agreement(people, mean, tail=alpha)
    else:
        mean = no_surer_than(wilson(1, people, tail=alpha).low, mean)
    return mean.clipped(least)
