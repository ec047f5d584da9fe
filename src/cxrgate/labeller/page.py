"""A page of reports with their labels and the words behind them. It holds patients' text."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from cxrgate.labeller.label_sets import REMARKS
from cxrgate.labeller.labelling import Gap, Labelled, LabellerTraits, Mention, Weight
from cxrgate.pages import write_page

REPORTS_SHOWN = 500
GAPS: dict[Gap, str] = {
    "empty": "no final findings to read",
    "language": "not in the labeller's language",
    "no_account": "no account of the whole film, as in “unchanged” or “non-diagnostic”",
}
# The word and the style of each kind of mention. A segment takes the first style that it has.
MARKS: dict[Weight, tuple[str, str]] = {
    "present": ("stated", "fail"),
    "uncertain": ("hedged", "insufficient"),
    "unclear": ("unclear", "insufficient"),
    "indirect": ("indirect", "insufficient"),
    "overruled": ("overruled", "overruled"),
    "resolved": ("resolved", "denied"),
    "absent": ("denied", "denied"),
}


class ReportPage:
    """Gather the first reports, doubtful ones before the others, and write them as one page."""

    def __init__(self, traits: LabellerTraits, hedged: str) -> None:
        self._facts = {"hedged": hedged, "notice": traits.notice, "gaps": GAPS, "marks": MARKS}
        self._findings = [name for name in traits.known if name not in REMARKS]
        self._doubtful: list[Labelled] = []
        self._others: list[Labelled] = []
        self._total = self._total_doubtful = 0

    def add(self, reports: Sequence[Labelled]) -> None:
        for report in reports:
            is_doubtful = bool(report.gap or report.doubtful or self._labelled(report, None))
            self._total += 1
            self._total_doubtful += is_doubtful
            if len(kept := self._doubtful if is_doubtful else self._others) < REPORTS_SHOWN:
                kept.append(report)

    def write(self, path: Path) -> None:
        others = self._others[: REPORTS_SHOWN - len(self._doubtful)]
        groups = [
            ("Doubtful reports", self._doubtful, self._total_doubtful),
            ("Other reports", others, self._total - self._total_doubtful),
        ]
        facts = {"groups": groups, "total": self._total, "findings": self._findings}
        functions = {"pieces": _pieces, "labelled": self._labelled}
        write_page("cxrgate.labeller", "reports.html", path, self._facts | facts | functions)

    def _labelled(self, report: Labelled, label: int | None) -> list[str]:
        return [name for name in self._findings if report.labels[name] == label]


def _pieces(report: Labelled) -> Iterator[tuple[str, list[Mention]]]:
    """Cut the whole text where its segments begin and end."""
    position, order = 0, list(MARKS)
    shown = (mention for mention in report.mentions if mention.finding not in REMARKS)
    for (start, end), mentions in groupby(shown, lambda mention: (mention.start, mention.end)):
        yield report.text[position:start], []
        yield report.text[start:end], sorted(mentions, key=lambda own: order.index(own.assertion))
        position = end
    yield report.text[position:], []
