"""A page of reports, with the words that gave each label highlighted. It holds patients' text."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from cxrgate.config.label_sets import REMARKS
from cxrgate.io.pages import write_page
from cxrgate.labeller.labelling import Labelled, Mention

REPORTS_SHOWN = 500


def write_report_page(
    reports: Sequence[Labelled], path: Path, *, total: int, hedged: str, notice: str | None
) -> None:
    facts = {"total": total, "hedged": hedged, "notice": notice, "remarks": REMARKS}
    write_page(
        "cxrgate.labeller", "reports.html", path, facts | {"reports": reports, "pieces": _pieces}
    )


def _pieces(report: Labelled) -> Iterator[tuple[str, list[Mention]]]:
    """Cut the whole text where its segments begin and end."""
    position = 0
    for (start, end), mentions in groupby(report.mentions, lambda one: (one.start, one.end)):
        yield report.text[position:start], []
        yield report.text[start:end], list(mentions)
        position = end
    yield report.text[position:], []
