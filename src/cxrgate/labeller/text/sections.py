"""Find the parts of a report that describe the film. The referrer's question is not one."""

import re
from collections.abc import Iterator
from itertools import pairwise


def _any_of(phrases: str) -> str:
    return "|".join(phrase.strip().replace(" ", r"\s+") for phrase in phrases.split(","))


REFERRAL = _any_of(
    r"(clinical )?(indication(s|\(s\))?|history|question|statement), hx, admitting diagnosis,"
    r"clinical (information|details|data|notes?), reason for (the |this )?\w+"
)
METHOD = _any_of("comparisons?, technique")
READING = _any_of(
    "findings? and impressions?, findings?, impressions?, conclusions?, opinion, summary,"
    "interpretation, (final )?report, comments?, addendum"
)
# These are common in prose too, so they are headings only at the start of a line.
LOOSE_REFERRAL, LOOSE_METHOD = "clinical", _any_of("exam(ination)?, procedure")
ANATOMY = _any_of(
    "chest, radiographs?, views?, lungs?, heart, cardiac, pleura(l spaces?)?, mediastinum, bones,"
    "(lines and )?tubes, devices"
)
ANY = f"{REFERRAL}|{METHOD}|{READING}"
FLAGS = re.IGNORECASE | re.DOTALL

HEADING = re.compile(
    rf"\b({ANY})\s*:"
    rf"|(?:\A|(?<=\n))[ \t]*(?:({LOOSE_REFERRAL}|{LOOSE_METHOD})\s*:|({ANY})\s+[-\u2013]\s)"
    # Alone on its line, and not the wrapped end of a sentence.
    rf"|(?:\A|(?<=[.?!:\n]))\s*(?:\A|\n)[ \t]*({ANY})[ \t\r]*(?=\n)"
    # These end a referral too, but they stay, since "Heart: enlarged" needs its first word.
    rf"|\b(?=(?:{ANATOMY})\s*:)",
    FLAGS,
)
# An accent saved as a character of its own stays in its word.
LETTER = r"[\w\u0300-\u036f]"
LETTERS = rf"\w{LETTER}*"
NOT_AFTER_AN_INITIAL = rf"(?<!(?<!{LETTER})[a-z])"
# A line that ends in one of these has been wrapped, and has not ended.
UNFINISHED = _any_of("a, an, and, for, is, no, of, or, out, pleural, rule, the, to, with, without")
LINE_END = rf"\b(?!(?:{UNFINISHED})[ \t\r]*\n){LETTERS}[ \t\r]*\n"
PARAGRAPH = re.compile(r"\s*.*?(?:\n\s*\n|\Z)", FLAGS)
STATEMENT = re.compile(rf"\s*.*?(?:{NOT_AFTER_AN_INITIAL}[.?!](?!\S)|{LINE_END}|\Z)", FLAGS)


def passages(text: str) -> Iterator[tuple[int, int]]:
    """Give the start and end of each stretch of text to be read.

    >>> text = "INDICATION: Cough. Known mass. FINDINGS: Clear. Heart: large."
    >>> [text[start:end] for start, end in passages(text)]
    [' Clear. ', 'Heart: large.']
    """
    headings = [
        (next(filter(None, heading.groups()), ""), *heading.span())
        for heading in HEADING.finditer(text)
    ]
    has_reading = any(not name or _is(READING, name) for name, _, _ in headings)
    sections = list(pairwise([("", 0, 0), *headings, ("", len(text), 0)]))
    for (name, _, start), (_, end, _) in sections:
        skipped = None
        if _is(f"{REFERRAL}|{LOOSE_REFERRAL}", name):
            # Findings that have no heading of their own must follow in the last section.
            skipped = PARAGRAPH if has_reading or end < len(text) else STATEMENT
        elif _is(f"{METHOD}|{LOOSE_METHOD}", name):
            skipped = STATEMENT
        if skipped and (opening := skipped.match(text, start, end)):
            start = opening.end()
        if text[start:end].strip():
            yield start, end


def _is(kind: str, name: str) -> bool:
    return bool(re.fullmatch(kind, name, FLAGS))
