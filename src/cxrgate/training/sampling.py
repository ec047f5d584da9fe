"""The order of films or reports in a run, and how often those of a rare finding come round."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.errors import InputError, suggest
from cxrgate.metrics.subgroups import groups_in
from cxrgate.stats.estimates import BoolArray, FloatArray, IntArray

log = logging.getLogger(__name__)

# A film that came round more often than this would be learned by heart.
MOST_REWEIGHTING = 20
RAKING_ROUNDS = 100
BALANCED_WITHIN = 0.01
SETTING = "recipe.repair.balance"


def repeat_factors(classes: BoolArray, balance: float) -> FloatArray:
    """Say how often each film, a row of `classes`, is shown in one pass (Gupta et al. 2019).

    A class on a share f of the films, with f below `balance`, repeats them sqrt(balance / f) times.

    >>> repeat_factors(np.array([[True], [False], [False], [False]]), balance=1)
    array([2., 1., 1., 1.])
    """
    factors = np.sqrt(balance * len(classes) / classes.sum(axis=0).clip(min=1))
    return (classes * factors).max(axis=1).clip(min=1)


def balanced(
    repeats: FloatArray,
    images: pd.DataFrame,
    labels: NDArray[np.float32],
    findings: Sequence[str],
    columns: Sequence[str],
) -> FloatArray:
    """Reweight the films until each finding is as common in every group of each column.

    One weight a film must serve all findings and columns, so they take turns: this is raking
    (Deming and Stephan 1940). Findings and groups stay as common overall as they were.
    """
    margins = [
        (f"{finding} by {column}", rows, cells, _if_independent(cells, repeats[rows]))
        for column in columns
        for finding, rows, cells in _cells(images, labels, findings, column)
    ]
    weights = repeats.copy()
    for _ in range(RAKING_ROUNDS):
        amiss = []
        for name, rows, cells, wanted in margins:
            shortfall = wanted / np.bincount(cells, weights[rows])
            weights[rows] *= shortfall[cells]
            amiss += [name] if np.abs(shortfall - 1).max() > BALANCED_WITHIN else []
        weights = weights.clip(repeats / MOST_REWEIGHTING, repeats * MOST_REWEIGHTING)
        if not amiss:
            break
    if amiss:
        log.warning(f"Warning: too few films go against the trend to balance {', '.join(amiss)}.")
    return weights


def check_columns(images: pd.DataFrame, columns: Sequence[str], *, origin: str) -> None:
    for column in columns:
        if column not in images:
            known = suggest(column, images.columns)
            raise InputError(f'{origin}: the training films have no column "{column}". {known}')


def _cells(
    images: pd.DataFrame, labels: NDArray[np.float32], findings: Sequence[str], column: str
) -> Iterator[tuple[str, IntArray, IntArray]]:
    """Give each finding's films, and their cells: twice their group's number, plus their label."""
    check_columns(images, [column], origin=SETTING)
    groups, stuck = groups_in(images, column).factorize()[0], []
    for finding, label in zip(findings, labels.T, strict=True):
        # No weight can make a group's prevalence another's if it has films of one class only.
        mixed = np.intersect1d(groups[label == 1], groups[label == 0])
        mixed = mixed[mixed >= 0]
        rows = np.flatnonzero(np.isin(groups, mixed) & ~np.isnan(label))
        if len(mixed) > 1:
            yield finding, rows, 2 * mixed.searchsorted(groups[rows]) + (label[rows] == 1)
        else:
            stuck.append(finding)
    lack = f'no two groups of "{column}" each have positive and negative training films'
    if len(stuck) == len(findings):
        raise InputError(
            f"{SETTING}: {lack}.\nOnly other data can part it from the findings. Add such films, "
            "or remove the column from that list."
        )
    if stuck:
        log.warning(f"Warning: {', '.join(stuck)} cannot be balanced: {lack}.")


def _if_independent(cells: IntArray, weights: FloatArray) -> FloatArray:
    table = np.bincount(cells, weights).reshape(-1, 2)
    return np.outer(table.sum(axis=1), table.sum(axis=0)).ravel() / table.sum()


def draw_order(repeats: FloatArray, length: int, seed: int) -> NDArray[np.int32]:
    """Shuffle pass after pass. A factor of 1.3 shows a film once, and again three times in ten."""
    random, films = np.random.default_rng(seed), np.arange(len(repeats), dtype=np.int32)
    passes = []
    while length > 0:
        counts = (repeats + random.random(len(repeats))).astype(np.intp)
        passes.append(random.permutation(films.repeat(counts))[:length])
        length -= len(passes[-1])
    return np.concatenate(passes)
