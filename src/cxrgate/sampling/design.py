"""Divide a hospital's films into strata, share the reads among them, and draw by lot.

What is assumed here about reports and scores decides only how well the reads are spent. The
weights come from the chances of being drawn, and are right whatever the reports are worth.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from cxrgate.errors import InputError
from cxrgate.stats.estimates import FloatArray, IntArray, Z, wins_over

FEWEST_IN_A_STRATUM = 2
FEWEST_WORTH_A_BAND = 10
AT_RANDOM, NOT_REPORTED, NO_REPORT = "at random", "nothing reported", "no report"
LEAST_SAVING = 1.5
"""A design that promises less than this is not worth its unequal weights."""

REPORTS_FIND, REPORTS_FLAG_FALSELY = 0.9, 0.01
SEPARATION = 1.4
"""How far positives score above negatives, in standard deviations. It is an AUC of 0.84."""
MISSED_BY_BOTH = 0.8
"""The share of the positives that the reports miss, which may have any score."""
BANDS_IF_REPORTED, BANDS_IF_NOT = (0.25, 0.5, 0.75), (0.6, 0.9)


@dataclass(frozen=True)
class Stratification:
    """Each film's stratum, and how much a read of it is expected to tell."""

    names: "pd.Series[str]"
    worth: FloatArray

    @classmethod
    def single(cls, films: int) -> Self:
        return cls(pd.Series(AT_RANDOM, range(films), dtype="str"), np.ones(films))

    @cached_property
    def sizes(self) -> "pd.Series[int]":
        return self.names.value_counts().sort_index()

    @cached_property
    def shares(self) -> "pd.Series[float]":
        """Each stratum's share of the reads, by Neyman's (1934) rule."""
        squares = pd.Series(self.worth**2, self.names.index).groupby(self.names).mean()
        need = self.sizes * squares.pow(0.5)
        return need / need.sum()

    @property
    def saving(self) -> float:
        """How many random reads give as many effective positives as one of these."""
        return float((self.shares**2 / self.sizes).sum() * len(self.names))


def stratify(
    scores: Mapping[str, FloatArray], reported: Mapping[str, FloatArray], reads: int
) -> Stratification:
    """Sort films by what their reports say, and then into bands of score.

    Args:
        scores: For each finding, an array of (models, films).
        reported: For any of those findings, 1, 0 or NaN for each film.
        reads: The budget, which decides how fine the bands can be.
    """
    ranks = {finding: _ranks(own) for finding, own in scores.items()}
    films = len(highest := np.max(list(ranks.values()), axis=0))
    useful = {name: own for name, own in reported.items() if _is_useful(own, ranks[name])}
    if not useful:
        return Stratification.single(films)
    # The reads go where they add most to the findings' effective positives, taken together.
    need = sum(
        _need(ranks[finding], useful[finding]) if finding in useful else _need_unreported(useful)
        for finding in ranks
    )
    groups = np.full(films, NOT_REPORTED, dtype=object)
    groups[np.isnan(list(useful.values())).all(axis=0)] = NO_REPORT
    # The rarest finding comes last, and so keeps a film that has several.
    for finding in sorted(useful, key=lambda name: (-np.nansum(useful[name]), name)):
        is_reported = useful[finding] == 1
        groups[is_reported] = f"{finding} reported"
        highest[is_reported] = ranks[finding][is_reported]
    coarse = Stratification(pd.Series(groups, dtype="str"), np.sqrt(need))
    if coarse.saving < LEAST_SAVING:
        return Stratification.single(films)
    for group, share in coarse.shares.items():
        members = np.flatnonzero(coarse.names == group)
        edges = BANDS_IF_NOT if group in (NOT_REPORTED, NO_REPORT) else BANDS_IF_REPORTED
        if min(share * reads, len(members)) * np.diff([0, *edges, 1]).min() >= FEWEST_WORTH_A_BAND:
            bands = np.quantile(highest[members], edges).searchsorted(highest[members])
            names = [
                f"{group}, scores ranked {low:.0%} to {high:.0%}"
                for low, high in pairwise([0, *edges, 1])
            ]
            groups[members] = np.array(names, dtype=object)[bands]
    return Stratification(pd.Series(groups, dtype="str"), coarse.worth)


def allocate(
    sizes: "pd.Series[int]",
    shares: "pd.Series[float]",
    reads: int,
    already: "pd.Series[int] | None" = None,
) -> "pd.Series[int]":
    """Give each stratum its part of `reads`, which includes those that it has `already`.

    Each further read goes to the stratum whose variance it cuts most (Wright 2012).

    >>> sizes = pd.Series({"rare": 3, "common": 400, "rest": 9000})
    >>> allocate(sizes, pd.Series(1.0, sizes.index), 51).tolist()
    [3, 24, 24]
    """
    least = sizes.clip(upper=FEWEST_IN_A_STRATUM) if already is None else already[sizes.index]
    if reads < least.sum():
        raise InputError(
            f"{reads:,} reads are too few for {len(sizes)} strata. "
            f"Allow {least.sum():,} at least, or name fewer findings."
        )
    room = (sizes.clip(upper=reads) - least).to_numpy()
    stratum = np.repeat(np.arange(len(sizes)), room)
    held = least.to_numpy()[stratum] + np.arange(room.sum()) - (room.cumsum() - room)[stratum]
    gain = shares[sizes.index].to_numpy()[stratum] / np.sqrt(held * (held + 1))
    chosen = np.argsort(-gain, kind="stable")[: reads - least.sum()]
    return least + np.bincount(stratum[chosen], minlength=len(sizes))


def draw(
    strata: "pd.Series[str]",
    counts: "pd.Series[int]",
    patients: IntArray,
    random: np.random.Generator,
) -> IntArray:
    """Give the positions of so many films from each stratum, shuffled.

    The patients are put in a random order, and every nth film is taken. So each film of a stratum
    has the same chance, and the reads go to as many patients as that allows.
    """
    place = random.permutation(patients.max() + 1)[patients] + random.random(len(patients))
    codes, names = strata.factorize()
    chosen: list[IntArray] = [np.empty(0, np.intp)]
    for stratum, count in counts[counts > 0].items():
        members = np.flatnonzero(codes == list(names).index(stratum))
        own = members[np.argsort(place[members])]
        chosen.append(own[(random.integers(len(own)) + np.arange(count) * len(own)) // count])
    return random.permutation(np.concatenate(chosen))


def _ranks(scores: FloatArray) -> FloatArray:
    """Give each film's place from 0 to 1, by the mean of the models' ranks."""
    mean = np.mean([wins_over(own, own) for own in scores], axis=0)
    return wins_over(mean, mean) / len(mean)


def _is_useful(reported: FloatArray, ranks: FloatArray) -> bool:
    """Tell whether the reported films score higher than others, by more than chance would give."""
    own = ranks[reported == 1]
    return bool(
        len(own) and (reported == 0).any() and own.mean() - 0.5 > Z / np.sqrt(12 * len(own))
    )


def _prevalence(reported: FloatArray) -> float:
    flagged = float(np.nanmean(reported))
    return min(0.5, max(flagged - REPORTS_FLAG_FALSELY, flagged / 2) / REPORTS_FIND)


def _need(ranks: FloatArray, reported: FloatArray) -> FloatArray:
    """Give each film's chance of being positive, over the square of the prevalence."""
    prevalence, flagged = _prevalence(reported), float(np.nanmean(reported))
    by_score = np.exp(SEPARATION * special.ndtri(ranks))
    tilt = MISSED_BY_BOTH + (1 - MISSED_BY_BOTH) * by_score / by_score.mean()
    missed = prevalence * (1 - REPORTS_FIND) / (1 - flagged) * tilt
    chance = np.where(reported == 1, prevalence * REPORTS_FIND / flagged, missed)
    return np.where(np.isnan(reported), prevalence * tilt, chance).clip(max=1) / prevalence**2


def _need_unreported(others: Mapping[str, FloatArray]) -> float:
    """A finding that no report speaks of may be anywhere, and as rare as the rarest other."""
    return 1 / min(map(_prevalence, others.values()))
