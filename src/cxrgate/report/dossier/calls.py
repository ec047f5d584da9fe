"""A model's calls at its threshold, as counts with their denominators and ranges."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from cxrgate.metrics.thresholds import complement, per_thousand
from cxrgate.report.dossier.parts import Cell
from cxrgate.stats.estimates import Estimate


@dataclass(frozen=True)
class Rate:
    """How often something befalls one kind of film, as a miss does those with a finding."""

    share: Estimate
    films: int
    """How many films of that kind there are or, in a weighted sample, how many it stands for."""
    is_estimated: bool = False

    @classmethod
    def of(cls, row: Mapping[Any, Any], films: float, *, is_estimated: bool) -> Self:
        """Read a row of a table of figures."""
        share = Estimate(row["estimate"], row["se"], row["ci_low"], row["ci_high"])
        return cls(share, round(films), is_estimated)

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.share.value)

    @property
    def rest(self) -> Self:
        return replace(self, share=complement(self.share))

    def counted(self) -> Cell:
        """
        >>> Rate(Estimate(0.2, 0.04, 0.133, 0.289), 100).counted().note
        '20% (13% to 29%)'
        """
        if not self.is_known:
            return Cell("", "too few films" if self.films else "no such film")
        share, about = self.share, "about " * self.is_estimated
        count = f"{about}{round(share.value * self.films):,} of {self.films:,}"
        ends = f"{percent(share.low)} to {percent(share.high)}"
        ends = "too few for a range" if math.isnan(share.low + share.high) else ends
        return Cell(f"{count} film{'s' * (self.films != 1)}", f"{percent(share.value)} ({ends})")


def cells_per_thousand(
    sensitivity: Estimate, specificity: Estimate, prevalence: float
) -> tuple[Cell, Cell, Cell]:
    """Show the cases found and missed, and the false alarms, among 1,000 films."""
    found, missed, alarms = per_thousand(sensitivity, specificity, prevalence)
    return _films(found, prevalence), _films(missed, prevalence), _films(alarms, 1 - prevalence)


def _films(films: Estimate, share_of_their_kind: float) -> Cell:
    if math.isnan(films.value):
        return Cell("")
    digits = 0 if share_of_their_kind >= 0.1 and films.high >= 1 else 1
    if math.isnan(films.low + films.high):
        return Cell(f"{films.value:.{digits}f}", "too few for a range")
    return Cell(f"{films.value:.{digits}f}", f"{films.low:.{digits}f} to {films.high:.{digits}f}")


def percent(share: float) -> str:
    """Keep enough digits that a few films are not rounded to none, nor most to all.

    >>> [percent(share) for share in (0, 0.0004, 0.034, 0.5, 0.997, 1)]
    ['0%', '0.04%', '3.4%', '50%', '99.7%', '100%']
    """
    if share > 0.99:
        return f"{100 - float(f'{100 * (1 - share):.1g}'):g}%"
    return f"{100 * share:.2g}%" if share > 1e-6 else "0%"
