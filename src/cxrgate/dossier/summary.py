"""Who passed, who didn't, and why: on the terminal, and as Markdown for a CI summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from rich.text import Text

from cxrgate.dossier.text_tables import escaped, markdown_table, print_table
from cxrgate.gates.verdict import Outcome, Verdict

HEADINGS = ("Model", "Version", "Verdict", "Why")
COLOURS = {Outcome.PASS: "green", Outcome.INSUFFICIENT: "yellow", Outcome.FAIL: "red"}


@dataclass(frozen=True)
class Summary:
    verdicts: Mapping[str, Verdict]
    versions: Mapping[str, int]
    notes: list[str]

    def print(self) -> None:
        print()
        print_table(HEADINGS, self._rows(), spaced=True)
        print("", *self.notes, sep="\n")

    def markdown(self) -> str:
        return (
            "\n\n".join([markdown_table(HEADINGS, self._rows()), *map(escaped, self.notes)]) + "\n"
        )

    def _rows(self) -> list[list[str | Text]]:
        return [
            [
                model,
                str(self.versions[model]),
                Text(verdict.verdict, COLOURS[verdict.verdict]),
                "\n".join(reasons(verdict)),
            ]
            for model, verdict in self.verdicts.items()
        ]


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
