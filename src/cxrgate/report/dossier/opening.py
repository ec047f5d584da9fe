"""What a verdict says in plain words: why, what was left out, and what would change it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from cxrgate.data.tables import INTERNAL
from cxrgate.gates.policy import GATES
from cxrgate.gates.shortcuts import Shortcuts
from cxrgate.gates.verdict import POOLED, Check, Outcome, Verdict, worst
from cxrgate.gates.wording import Say
from cxrgate.pages import in_words
from cxrgate.report.dossier.wording import ANSWERS, QUESTIONS, sentence

PLACES = {INTERNAL: "its own hospital", POOLED: "the pooled hospitals"}
REMEDIES = {gate.name: gate.remedy for gate in GATES}
# Not within brackets, where a name such as "St. Mary" stands.
FULL_STOP = re.compile(r"\. (?![^(]*\))")


@dataclass(frozen=True)
class Answer:
    """One gate's outcome, with the check that decided it."""

    gate: str
    outcome: Outcome
    checks: Sequence[Check]

    @property
    def question(self) -> str:
        return QUESTIONS.get(self.gate, self.gate)

    @property
    def reason(self) -> str:
        check = worst(self.checks)
        alike = sum(own.outcome == self.outcome for own in self.checks)
        if self.outcome == Outcome.PASS and alike > 1:
            return sentence(f"the closest of {alike} checks is {_described(check)}")
        others = f" (one of {alike} such checks)" if alike > 1 else ""
        return sentence(_described(check) + others)

    @property
    def gist(self) -> str:
        """The reason's first sentence. Any others are for those who will mend the model."""
        return sentence(FULL_STOP.split(self.reason)[0])

    def __str__(self) -> str:
        return f"{self.question} {ANSWERS[self.outcome]}. {self.gist}"


def answers_of(verdict: Verdict) -> list[Answer]:
    """Failures come first, and of those a shortcut, which may explain the others."""
    by_gate: dict[str, list[Check]] = {}
    for check in verdict.checks:
        by_gate.setdefault(check.gate, []).append(check)
    answers = [Answer(gate, worst(checks).outcome, checks) for gate, checks in by_gate.items()]
    return sorted(
        answers, key=lambda answer: (-answer.outcome.severity, answer.gate != Shortcuts.name)
    )


def causes_of(verdict: Verdict) -> list[Answer]:
    return [answer for answer in answers_of(verdict) if answer.outcome == verdict.verdict]


def place_of(check: Check) -> str:
    cohort = PLACES.get(check.place or "", check.place)
    return " at ".join(filter(None, [check.finding and in_words(check.finding), cohort]))


def on_shortcuts(verdict: Verdict) -> str:
    if Shortcuts.name in verdict.not_applied:
        return sentence(f"not tested: {verdict.not_applied[Shortcuts.name]}")
    (answer,) = (own for own in answers_of(verdict) if own.gate == Shortcuts.name)
    if answer.outcome == Outcome.FAIL:
        return f"One was found, for {_findings_refused(answer)}. The first reason names it."
    if answer.outcome == Outcome.INSUFFICIENT:
        return f"The test could not be completed. {answer.gist}"
    if any(note.is_a(Say.PIXELS_UNPROBED) for note in verdict.notes):
        return "None was shown, but the films themselves were not searched for every finding."
    return "None was shown, of the kinds that were tested."


def what_would_change(verdict: Verdict) -> list[str]:
    """Advise on the gates that caused the outcome, and on no others."""
    if verdict.verdict == Outcome.PASS:
        return ["New weights, films or limits, after which it is judged again."]
    if verdict.verdict == Outcome.FAIL:
        remedies = (REMEDIES.get(answer.gate) for answer in causes_of(verdict))
        return list(dict.fromkeys(filter(None, remedies))) or ["A model that meets the limits."]
    return list(_what_is_wanting(verdict))


def within(characters: int, items: Sequence[object]) -> int:
    """Count how many of the items fit on the first screen. The first always does."""
    totals = accumulate(len(str(item)) for item in items)
    return max(1, sum(total <= characters for total in totals))


def _what_is_wanting(verdict: Verdict) -> Iterator[str]:
    thin = [check for check in verdict.checks if check.outcome != Outcome.PASS]
    reads = {check.cohort: check.more_reads for check in thin if check.more_reads}
    for cohort, count in reads.items():
        yield f"About {count:,} more films read at {cohort}, as a further wave of its sample."
    thin = [check for check in thin if not check.more_reads]
    if any(check.misses_its_limit for check in thin):
        yield (
            "Probably a better model. There are too few patients to refuse this one, but a figure "
            "is on the wrong side of its limit, and more patients would likely confirm that."
        )
        return
    for cohort in dict.fromkeys(check.cohort for check in thin if check.more_positives):
        most = max(check.more_positives or 0 for check in thin if check.cohort == cohort)
        place = PLACES.get(cohort or "", cohort)
        least = verdict.policy.min_negatives or verdict.policy.min_positives
        is_short = any(0 < (own.negatives or 0) < least for own in thin if own.cohort == cohort)
        floor = f", and {least:,} of those at least" if is_short else ""
        yield f"About {most:,} more positive patients at {place}, with negatives in step{floor}."
    if not all(check.more_positives for check in thin):
        yield "The evidence that the reasons name as missing."


def _described(check: Check) -> str:
    place = place_of(check)
    return f"{'for' if check.finding else 'at'} {place}: {check.reason}" if place else check.reason


def _findings_refused(answer: Answer) -> str:
    refused = (check.finding or "" for check in answer.checks if check.outcome == Outcome.FAIL)
    return in_words(", ".join(dict.fromkeys(refused)))
