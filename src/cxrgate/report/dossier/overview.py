"""The figures that a passing dossier opens with: what the model does, and who was tested."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cxrgate.pages import in_words
from cxrgate.report.dossier.opening import few_of
from cxrgate.report.dossier.parts import Cell, Table
from cxrgate.report.dossier.results import CohortResults

MOST_FINDINGS = 4


@dataclass(frozen=True)
class Population:
    """Who was tested at some hospitals, and who was not."""

    present: str
    absent: str

    def __str__(self) -> str:
        return f"{self.present} {self.absent}"


def who_was_tested(hospitals: Sequence[CohortResults]) -> list[Population]:
    """Speak once of the hospitals that have the same groups of patients."""
    alike: dict[tuple[str, str], list[CohortResults]] = {}
    for own in hospitals:
        alike.setdefault((own.groups(), " ".join(own.absent())), []).append(own)
    populations = []
    for (groups, absent), same in alike.items():
        films = sum(len(own.test_set.images) for own in same)
        size = same[0].size() if len(same) == 1 else f"{films:,} films"
        place = few_of([own.name for own in same])
        populations.append(Population(f"At {place}, {size}{groups}.", absent))
    return populations


def what_it_does(hospitals: Sequence[CohortResults], findings: Sequence[str]) -> Table:
    """Give the misses and false alarms for each judged finding, at its weakest hospital."""
    places = {finding: [own for own in hospitals if own.judges(finding)] for finding in findings}
    weakest = {
        finding: max(own, key=partial(_weakness, finding)) for finding, own in places.items() if own
    }
    ranked = sorted(weakest, key=lambda own: _weakness(own, weakest[own]), reverse=True)
    shown = {finding: weakest[finding] for finding in ranked[:MOST_FINDINGS]}
    called = [finding for finding, own in shown.items() if finding in own.called]
    assumed = {shown[finding].assumed(finding) for finding in called}
    columns = {
        "Finding": True,
        "AUC": len(called) < len(shown),
        "Missed": bool(called),
        "False alarms": bool(called),
        "Missed per 1,000": any(assumed),
        "False alarms per 1,000": any(assumed),
    }
    rows = []
    for finding, own in shown.items():
        name = in_words(finding).capitalize() + f" at {own.name}" * (len(hospitals) > 1)
        note = own.assumed(finding) * (len(assumed) > 1) if finding in called else "no threshold"
        cells = zip([Cell(name, note), *_figures(own, finding)], columns.values(), strict=True)
        rows.append([cell for cell, is_shown in cells if is_shown])

    caption = ["Beside each figure is its range."]
    if len(assumed) == 1 and any(assumed):
        caption.append(f"Those per 1,000 films are {min(assumed)}.")
    if any(len(own) > 1 for own in places.values()):
        worst = "it misses most" if called else "its AUC is lowest"
        caption.append(f"Each finding is shown where {worst}.")
    if len(ranked) > len(shown):
        caption.append(f"These are the weakest {len(shown)} of {len(ranked)}.")
    if not called:
        caption.append("It has no threshold, so what it would miss is not known.")
    return Table(" ".join(caption), [name for name, is_shown in columns.items() if is_shown], rows)


def _weakness(finding: str, results: CohortResults) -> tuple[float, float]:
    """Order by the share that is missed or, without a threshold, by how low the AUC is."""
    missed = results.missed(finding).share.value if finding in results.called else 0
    return float(np.nan_to_num(missed)), -float(np.nan_to_num(results.auc(finding), nan=1))


def _figures(results: CohortResults, finding: str) -> list[Cell]:
    if finding not in results.called:
        return [results.aucs[finding], *[Cell("")] * 4]
    errors = results.missed(finding), results.false_alarms(finding)
    _, *in_a_thousand = results.in_a_thousand(finding) or [Cell("")] * 3
    return [results.aucs[finding], *(rate.counted() for rate in errors), *in_a_thousand]
