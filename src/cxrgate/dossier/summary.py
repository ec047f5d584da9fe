"""Who passed, who didn't, and why: on the terminal, and as Markdown for a CI summary."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cxrgate.gates.verdict import Outcome, Verdict

HEADINGS = ("Model", "Version", "Verdict", "Why")
COLOURS = {Outcome.PASS: "green", Outcome.INSUFFICIENT: "yellow", Outcome.FAIL: "red"}


@dataclass(frozen=True)
class Summary:
    verdicts: Mapping[str, Verdict]
    versions: Mapping[str, int]
    notes: list[str]

    def print(self) -> None:
        table = Table(*HEADINGS, box=box.SIMPLE_HEAD, show_edge=False, leading=1)
        for model, verdict in self.verdicts.items():
            outcome = Text(verdict.verdict, COLOURS[verdict.verdict])
            why = Text("\n".join(reasons(verdict)))
            table.add_row(model, str(self.versions[model]), outcome, why)
        console = Console(markup=False, highlight=False)
        if not console.is_terminal:
            console.width = 140
        console.print("", table, "", *self.notes, sep="\n")

    def markdown(self) -> str:
        rows = [HEADINGS, ("---",) * len(HEADINGS)]
        for model, verdict in self.verdicts.items():
            why = "<br>".join(map(_escaped, reasons(verdict)))
            rows.append((_escaped(model), str(self.versions[model]), verdict.verdict, why))
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([table, *map(_escaped, self.notes)]) + "\n"


def reasons(verdict: Verdict) -> list[str]:
    """Give a line for each gate that stood in the way, with its worst check."""
    lines = []
    if verdict.verdict == Outcome.PASS:
        lines.append(f"all {len(verdict.checks)} checks, for {', '.join(verdict.policy.findings)}")
    by_gate = sorted(verdict.checks, key=lambda check: check.gate)
    for gate, group in groupby(by_gate, key=lambda check: check.gate):
        checks = list(group)
        refused = [check for check in checks if check.outcome != Outcome.PASS]
        if not refused:
            continue
        worst = max(
            refused,
            key=lambda check: (
                check.outcome.severity,
                abs((check.estimate or 0) - (check.limit or 0)),
            ),
        )
        place = f"{worst.finding} at {worst.cohort}" if worst.cohort else worst.finding
        others = f" (and {len(refused) - 1} more)" if len(refused) > 1 else ""
        lines.append(f"{gate}, {place}: {worst.reason}{others}")
    return lines + [f"{gate} not applied, {why}" for gate, why in verdict.not_applied.items()]


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~#$]|\b_|_\b)", r"\\\1", " ".join(text.split()))
