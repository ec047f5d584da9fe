"""Summarise verdicts for the terminal, and as Markdown for a CI summary."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from rich.text import Text

from cxrgate.gates.ranking import Choice
from cxrgate.gates.shortcuts import Shortcuts
from cxrgate.gates.verdict import Check, Outcome, Verdict, worst
from cxrgate.gates.wording import Say
from cxrgate.report.text import Printout, TextTable, markdown_paragraph, markdown_table

HEADINGS = ("Model", "Version", "Verdict", "Why")
COLOURS = {Outcome.PASS: "green", Outcome.INSUFFICIENT: "yellow", Outcome.FAIL: "red"}


@dataclass(frozen=True)
class Summary:
    """Each model's verdict in a study, with the reasons for it."""

    verdicts: Mapping[str, Verdict]
    versions: Mapping[str, int]
    notes: list[str]
    rolled_back: Collection[str] = ()

    def printout(self) -> Printout:
        return ["", TextTable(HEADINGS, self._rows(), spaced=True), "", *self._paragraphs()]

    def markdown(self) -> str:
        table = markdown_table(HEADINGS, self._rows())
        return "\n\n".join([table, *map(markdown_paragraph, self._paragraphs())]) + "\n"

    def _paragraphs(self) -> list[str]:
        return [*_left_out_of_each(self.verdicts), *self.notes]

    def _rows(self) -> list[list[str | Text]]:
        return [
            [
                model,
                str(self.versions.get(model, "none")),
                Text("rolled back", "red")
                if model in self.rolled_back
                else _coloured(verdict.verdict),
                "\n".join(reasons(verdict)),
            ]
            for model, verdict in self.verdicts.items()
        ]


def reasons(verdict: Verdict) -> list[str]:
    """Give a line for each gate that was not passed, with its worst check. Failures come first."""
    lines = []
    if verdict.verdict == Outcome.PASS:
        lines.append(f"{verdict.headline} For {', '.join(verdict.policy.findings)}")
    refused = [check for check in verdict.checks if check.outcome != Outcome.PASS]
    # A shortcut may explain the other failures.
    refused.sort(key=lambda check: (check.outcome != Outcome.FAIL, check.gate != Shortcuts.name))
    for gate in dict.fromkeys(check.gate for check in refused):
        own = [check for check in refused if check.gate == gate]
        check = worst(own)
        others = f" (and {len(own) - 1} more)" if len(own) > 1 else ""
        lines.append(f"{', '.join(filter(None, [gate, _place(check)]))}: {check.reason}{others}")
    waivers = [f"{gate} {why}" for gate, why in verdict.skipped.items() if why.is_a(Say.WAIVED)]
    return lines + waivers


def left_out(verdict: Verdict) -> list[str]:
    """List the gates that were not applied, and the verdict's caveats."""
    gates = "; ".join(f"{gate} ({why})" for gate, why in verdict.not_applied.items())
    return [*([f"Gates not applied: {gates}."] if gates else []), *verdict.caveats]


def every_check(verdict: Verdict) -> Printout:
    """Lay out all of a verdict's checks as a table, followed by its outcome."""
    rows: list[list[str | Text]] = [
        [
            check.gate,
            _place(check),
            _coloured(check.outcome),
            *("" if value is None else f"{value:.3f}" for value in (check.estimate, check.bound)),
            "" if check.limit is None else f"{check.limit:g}",
            "" if check.positives is None else f"{check.positives:,} / {check.negatives:,}",
            check.reason,
        ]
        for check in verdict.checks
    ]
    headings = ["Gate", "On", "Outcome", "Estimate", "Bound", "Limit", "Patients + / -", "Why"]
    skipped = [f"{gate} not applied: {why}" for gate, why in verdict.not_applied.items()]
    ending = [*verdict.caveats, verdict.headline, f"Verdict: {verdict.verdict}"]
    return [TextTable(headings, rows), *skipped, *ending]


def every_candidate(choice: Choice) -> Printout:
    """Lay out several candidates' outcomes, best first, and name the winner."""
    rows: list[list[str | Text]] = [
        [model, _coloured(verdict.verdict), "\n".join(reasons(verdict))]
        for model, verdict in choice.verdicts.items()
    ]
    best = "No candidate passed."
    if choice.winner:
        best = f"{choice.winner} has the highest mean AUC of those that passed."
    table = TextTable(["Model", "Verdict", "Why"], rows)
    return [table, *_left_out_of_each(choice.verdicts), best, f"Verdict: {choice.verdict}"]


def _left_out_of_each(verdicts: Mapping[str, Verdict]) -> list[str]:
    """List what the verdicts left out, naming the models unless a sentence holds for all."""
    said = {model: left_out(verdict) for model, verdict in verdicts.items()}
    models_of = {
        sentence: [model for model in said if sentence in said[model]]
        for sentences in said.values()
        for sentence in sentences
    }
    return [
        sentence if len(models) == len(said) else f"{', '.join(models)}: {sentence}"
        for sentence, models in models_of.items()
    ]


def _coloured(outcome: Outcome) -> Text:
    return Text(outcome, COLOURS[outcome])


def _place(check: Check) -> str:
    return " at ".join(filter(None, [check.finding, check.place]))
