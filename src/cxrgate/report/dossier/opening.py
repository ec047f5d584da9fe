"""What a verdict says in plain words: why, what was left out, and what would change it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from cxrgate.data.tables import INTERNAL
from cxrgate.gates.policy import GATES
from cxrgate.gates.shortcuts import Shortcuts
from cxrgate.gates.verdict import POOLED, Check, Outcome, Verdict, worst
from cxrgate.gates.wording import Message, Say
from cxrgate.pages import in_words
from cxrgate.report.dossier.wording import ANSWERS, QUESTIONS, plain, sentence

PLACES = {INTERNAL: "its own hospital", POOLED: "the pooled hospitals"}
REMEDIES = {gate.name: gate.remedy for gate in GATES}
# Not within brackets, where a name such as "St. Mary" stands.
FULL_STOP = re.compile(r"\. (?![^(]*\))")
# The first screen gives these under "Shortcuts", or has no room for what is no cause for doubt.
NOT_ON_THE_FIRST_SCREEN = (Say.COLUMN_UNTESTED, Say.SEARCH_COVERED, Say.LOOK_CORRECTED)
# What most limits a verdict, and so leads the list of what it leaves out.
GRAVEST = (
    Say.SAME_RECIPE,
    Say.SAME_SOURCE,
    Say.SAME_RANKING,
    Say.DOUBT_WAIVED,
    Say.JUDGED_BEFORE,
    Say.RELABELLED,
)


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
    def tests_nothing(self) -> bool:
        return all(check.tests_nothing for check in self.checks)

    @property
    def reason(self) -> str:
        check = worst(self.checks)
        alike = sum(own.outcome == self.outcome and not own.tests_nothing for own in self.checks)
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
        return f"One was found, for {_findings_refused(answer)}. The first answer names it."
    if answer.outcome == Outcome.INSUFFICIENT:
        return f"The test could not be completed. {answer.gist}"
    constant = _by_place(check for check in answer.checks if check.tests_nothing)
    untested = f"Not tested, since it has one value there: {constant}." if constant else ""
    if answer.tests_nothing:
        return f"None was looked for. {untested}"
    tested = _by_place(check for check in answer.checks if not check.tests_nothing)
    said = [f"None was shown in {tested}.", untested]
    if any(note.is_a(Say.PIXELS_UNPROBED) for note in verdict.notes):
        some = any(check.why.is_a(Say.TRANSPLANT_HARMLESS) for check in answer.checks)
        said.append(f"The pixels were not searched{' for every finding' * some}.")
    return " ".join(filter(None, [*said, "No other kind was looked for."]))


def left_out(verdict: Verdict) -> list[str]:
    """List for the first screen what a verdict does not vouch for. Waivers come first."""
    waived, unasked = [], []
    for gate, why in verdict.skipped.items():
        question = QUESTIONS.get(gate, gate)
        if why.is_a(Say.WAIVED):
            waived.append(f'Waived: {question} The reason given is "{why.values["reason"]}".')
        elif why.is_a(Say.JUDGED_BY_POINTING):
            waived.append("No box is approved: only where its heat maps point was judged.")
        else:
            unasked.append(question)
    notes = [note for note in verdict.notes if not note.is_a(*NOT_ON_THE_FIRST_SCREEN)]
    return [
        *waived,
        *(_plainly(note) for note in notes if note.is_a(*GRAVEST)),
        *([f"Not asked: {' '.join(unasked)}"] if unasked else []),
        *(_plainly(note) for note in notes if not note.is_a(*GRAVEST)),
    ] or ["Any other hospital, finding or kind of patient."]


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


def _plainly(note: Message) -> str:
    """Leave a note's statistics and the policy's keys to its full text, further down."""
    if note.is_a(Say.JUDGED_BEFORE):
        policy = Message.model_validate(note.values["policy"])
        since = "The policy has changed since." if policy.is_a(Say.POLICY_CHANGED) else policy
        day, outcome = note.values["day"], note.values["outcome"]
        return f'It was judged before, on {day}, and the verdict was "{outcome}". {since}'
    if note.is_a(Say.LOOK_UNCORRECTED):
        return "Several tries were made on these films, and the verdict does not allow for luck."
    return plain(note.text)


def _by_place(checks: Iterable[Check]) -> str:
    """Name what some checks on shortcuts looked at, and where: "view at a and b"."""
    places: dict[str, dict[str, None]] = {}
    for check in checks:
        column = check.why.values.get("column")
        subject = in_words(str(column)) if column else "a film's surround, objects and texture"
        places.setdefault(subject, {})[PLACES.get(check.cohort or "", str(check.cohort))] = None
    return "; ".join(f"{subject} at {few_of([*own])}" for subject, own in places.items())


def few_of(hospitals: Sequence[str]) -> str:
    """Name the hospitals, or count them if their names would fill a line."""
    named = " and ".join(filter(None, [", ".join(hospitals[:-1]), *hospitals[-1:]]))
    return named if len(hospitals) < 2 or len(named) <= 45 else f"{len(hospitals)} hospitals"


def _findings_refused(answer: Answer) -> str:
    refused = (check.finding or "" for check in answer.checks if check.outcome == Outcome.FAIL)
    return in_words(", ".join(dict.fromkeys(refused)))
