"""Find the parts of a report that describe the film. The referrer's question is not one.

Text is left out only where the headings leave no doubt that it is not the final report. Text that
may or may not be is kept apart, so that a finding in it can be unknown and never negative.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple


class SectionKind(Enum):
    REFERRAL = auto()
    PRELIMINARY = auto()
    # Whose it is, the referrer's or the radiologist's, differs between hospitals.
    DIAGNOSIS = auto()
    METHOD = auto()
    FINAL = auto()
    FINDINGS = auto()
    IMPRESSION = auto()
    ADDENDUM = auto()
    # These two stay in the text, since "Heart: enlarged" needs its first word.
    ANATOMY = auto()
    UNUSUAL = auto()


REPORTING = {SectionKind.FINDINGS, SectionKind.IMPRESSION, SectionKind.ADDENDUM}
WITHIN_ANY_SECTION = {SectionKind.ANATOMY, SectionKind.UNUSUAL}


class _Section(NamedTuple):
    kind: SectionKind
    start: int
    end: int


class Passage(NamedTuple):
    start: int
    end: int
    in_doubt: bool = False
    is_addendum: bool = False


def _any_of(phrases: str) -> str:
    return "|".join(phrase.strip().replace(" ", r"\s+") for phrase in phrases.split(","))


REFERRAL = _any_of(
    r"(?:clinical )?(?:indication(?:s|\(s\))?|history|question|statement), p?m?hx, pmh,"
    "(?:admi(?:tting|ssion)|clinical|provisional|referr(?:al|ing)|working) (?:diagnos[ie]s|dx),"
    r"clinical (?:information|details|data|notes?|findings|impression),"
    r"reason for (?:the |this )?\w+"
)
PRELIMINARY = _any_of(
    "wet (?:read|reading|report), (?:prelim|preliminary|provisional) "
    "(?:findings|impression|interpretation|read|reading|report|result)"
)
FINAL = _any_of(
    "(?:attending|final|original) (?:interpretation|read|reading|report), end (?:of )?addendum"
)
ADDENDUM = _any_of(
    "(?:reason for (?:the |this )?)?(?:addend(?:um|a)|amendment|correction), erratum,"
    "(?:addended|amended|corrected|supplementary) (?:findings|impression|report)"
)
FINDINGS = _any_of("findings? and impressions?, findings?, interpretation, report")
IMPRESSION = _any_of("impressions?, conclusions?, opinion, summary, comments?")
METHOD = _any_of("comparisons?, technique")
ANATOMY = _any_of(
    "chest, radiographs?, views?, lungs?, heart, cardiac, pleura(?:l spaces?)?, mediastinum, bones,"
    "(?:lines and )?tubes, devices"
)
ANY = f"{ADDENDUM}|{REFERRAL}|{PRELIMINARY}|{FINAL}|{FINDINGS}|{IMPRESSION}|{METHOD}"
# The first that fits the whole of a heading gives its kind.
KINDS = {
    SectionKind.FINAL: FINAL,
    SectionKind.ADDENDUM: ADDENDUM,
    SectionKind.PRELIMINARY: rf"(?:{PRELIMINARY})\b.*|prelim(?:inary)?"
    r"|(?:ed|er|emergency|resident)\b.*(?:read|interpretation|impression)",
    SectionKind.REFERRAL: rf"{REFERRAL}|clinical|reason|request|(?:signs and )?symptoms"
    r"|(?:\w+\s+){0,2}(?:complaints?|history|indications?)|.*\breferr(?:al|er|ing)\b.*",
    SectionKind.DIAGNOSIS: "diagnos[ie]s|dx",
    SectionKind.METHOD: f"{METHOD}|exam(?:ination)?|procedure",
    SectionKind.FINDINGS: FINDINGS,
    SectionKind.IMPRESSION: IMPRESSION,
    SectionKind.ANATOMY: ANATOMY,
}
FLAGS = re.IGNORECASE | re.DOTALL

# An accent saved as a character of its own stays in its word.
LETTER = r"[\w\u0300-\u036f]"
LETTERS = rf"\w{LETTER}*+"
NOT_AFTER_AN_INITIAL = rf"(?<!(?<!{LETTER})[a-z])"
# A line that ends in one of these has been wrapped, and has not ended. But a field can say "no".
UNFINISHED = _any_of(
    r"a, an, and, but, for, is, nor, of, or, out, pleural, rule, the, to, with, without,"
    r"(?<![:=?-]\s)(?<!\t)no"
)
LINE_END = rf"(?:(?<!{LETTER})(?!(?:{UNFINISHED})[ \t\r]*+\n){LETTERS}|[)\]%])[ \t\r]*+\n"
BLANK_LINE = r"\n[ \t\r]*\n"
FIELD_NAME = r"[^\W\d](?:[\w\u0300-\u036f'\u2019/&(),-]|[ \t](?=\S)){0,40}"

LINE_START = r"(?<![^\n])[ \t*#]*+"
# Its number, date and stars belong to the heading of an addendum, which needs no colon.
ADDENDUM_WORD, ADDENDUM_DETAILS = r"addend(?:um|a)\b", r"(?:[^\w\n]|\d){0,40}"

# Only the start of a line or of a word opens a match, so that padding is passed over only once.
HEADING = re.compile(
    rf"{LINE_START}(?:[-=_ ]*+(?P<addendum>{ADDENDUM_WORD}){ADDENDUM_DETAILS}"
    rf"|({ANY})\s+[-\u2013]\s|({ANY})\s*:|({FIELD_NAME})[ \t*]*+:(?!\d)"
    rf"|[-=_ ]*+({FINAL})[-=_ \t\r*]*+(?=\n)|(?P<alone>{ANY})[ \t\r*]*+(?=\n))"
    # Looking ahead for the colon spares most words the long list of names.
    rf"|\b(?=\w[^:.,]{{0,50}}+:|addend)(?:(?<=\.\s)({ADDENDUM_WORD}){ADDENDUM_DETAILS}"
    rf"|({ANY}|{ANATOMY})\s*:|(?<=\.\s)(diagnos[ie]s)\s*:)",
    FLAGS,
)
ENDS_UNFINISHED = re.compile(rf"(?:,|\b(?:{UNFINISHED}))\Z", FLAGS)
# An export that drops line breaks leaves the next heading within the referral.
INNER_HEADING = re.compile(r"\b[^\W\d]{4,}:")
KNOWN_ENDING = re.compile(rf"\b(?:{ANY})\Z", FLAGS)
PARAGRAPH = re.compile(rf"\s*+.*?(?:{BLANK_LINE}|\Z)", FLAGS)
LINE = re.compile(r"[^\n]*")
STATEMENT = re.compile(
    rf"\s*+.*?(?:{NOT_AFTER_AN_INITIAL}[.?!](?!\S)|{LINE_END}|(?={BLANK_LINE})|\Z)", FLAGS
)
# What a comparison or a technique begins with, on a line below its heading.
OF_METHOD = re.compile(
    r"\s*+(?:\w++\W++){0,2}(?:none|n/a|ap|comparisons?|ct|films?|pa|portable|previous|priors?"
    r"|(?:radiograph|view|x-?ray)s?|study|\d+/\d+|\d{4})\b",
    FLAGS,
)
OF_HISTORY = re.compile(r"\s*(?:known|history|h/o|hx|previous|prior|query|s/p|\?)", FLAGS)


def passages(text: str) -> Iterator[Passage]:
    """Give each stretch of text that is, or may be, the final report.

    >>> def read(text):
    ...     return [(text[start:end].strip(), doubt) for start, end, doubt, _ in passages(text)]
    >>> read("INDICATION: Cough. Known mass. FINDINGS: Clear. Heart: large.")
    [('Clear.', False), ('Heart: large.', False)]
    >>> read("HISTORY: Cough. Left effusion. IMPRESSION: No change.")
    [('Left effusion.', True), ('No change.', False)]
    """
    sections = _sections(text)
    last = {section.kind: place for place, section in enumerate(sections)}
    last_final = last.get(SectionKind.FINAL, -1)
    last_findings = max(last_final, last.get(SectionKind.FINDINGS, -1))
    is_preliminary = is_addendum = has_findings = has_original = False
    opening = SectionKind.UNUSUAL
    for place, (kind, start, end) in enumerate(sections):
        is_blank = not text[start:end].strip()
        if kind is SectionKind.FINAL:
            is_preliminary = is_addendum = False
        elif kind is SectionKind.PRELIMINARY:
            # It has sections of its own, up to the final report or else to the end.
            is_preliminary = place < last_final or is_blank
        elif kind is SectionKind.ADDENDUM:
            is_addendum = True
        elif kind not in WITHIN_ANY_SECTION and not has_original:
            # An addendum that stands above the report ends at the report's first heading.
            is_addendum = False
        if kind is not SectionKind.UNUSUAL:
            opening = kind
        findings_follow = place < last_findings
        if is_preliminary and place < last_final:
            parts = []
        elif kind in (SectionKind.REFERRAL, SectionKind.DIAGNOSIS):
            is_last = place == len(sections) - 1 and SectionKind.FINDINGS not in last
            parts = _after_referral(text, start, end, findings_follow, is_last)
            # After the findings, "Referrer informed:" may state one.
            is_afterthought = has_findings and not is_preliminary
            if (kind is SectionKind.DIAGNOSIS or is_afterthought) and not findings_follow:
                parts = [Passage(start, parts[-1].start, True), parts[-1]]
        elif kind is SectionKind.PRELIMINARY:
            stop = _end_of(PARAGRAPH, text, start, end)
            parts = [Passage(start, stop, True), Passage(stop, end, findings_follow)]
            parts = parts[1:] if findings_follow else parts
        elif kind is SectionKind.METHOD:
            parts = _after_method(text, start, end)
        else:
            # An unusual heading between the referral and the findings may belong to either.
            is_between = opening in (SectionKind.REFERRAL, SectionKind.PRELIMINARY)
            parts = [Passage(start, end, is_between and findings_follow)]
        has_findings |= kind in REPORTING and not is_blank
        for part in parts:
            if text[part.start : part.end].strip():
                # What stands above all headings is a letterhead, if the findings are yet to come.
                has_original |= not (is_addendum or (findings_follow and not has_findings))
                yield Passage(part.start, part.end, part.in_doubt or is_preliminary, is_addendum)


def _sections(text: str) -> list[_Section]:
    # Each heading's kind, where the section before it ends, and where its own text starts.
    headings = [(SectionKind.UNUSUAL, 0, 0)]
    for heading in HEADING.finditer(text):
        group = heading.lastindex or 0
        kind, begins = _kind_of(heading[group].strip()), heading.start()
        if kind is SectionKind.UNUSUAL and (known := KNOWN_ENDING.search(heading[group])):
            kind, begins = _kind_of(known[0]), heading.start(group) + known.start()
        if _is_wrapped_prose(heading, kind, begins):
            continue
        stays = kind in WITHIN_ANY_SECTION
        headings.append((kind, begins, begins if stays else heading.end()))
    return [
        _Section(kind, start, end)
        for (kind, _, start), (_, end, _) in pairwise([*headings, (None, len(text), 0)])
        if kind
    ]


@lru_cache(1000)
def _kind_of(heading: str) -> SectionKind:
    fitting = (kind for kind, names in KINDS.items() if re.fullmatch(names, heading, FLAGS))
    return next(fitting, SectionKind.UNUSUAL)


def _is_wrapped_prose(heading: re.Match[str], kind: SectionKind, begins: int) -> bool:
    """Tell whether what looks like a heading only goes on with the sentence on the line above."""
    text, end = heading.string, begins
    while end and text[end - 1].isspace():
        end -= 1
    if text.count("\n", end, begins) != 1 or not end:
        return False
    if heading["alone"]:
        return text[end - 1] not in ".?!:_"
    is_weak = kind is SectionKind.UNUSUAL or bool(heading["addendum"])
    return is_weak and bool(ENDS_UNFINISHED.search(text, max(0, end - 20), end))


def _after_referral(
    text: str, start: int, end: int, findings_follow: bool, is_last: bool
) -> list[Passage]:
    """Find the findings that follow a referral in its section, with no heading of their own."""
    statement, paragraph = (
        _end_of(pattern, text, start, end) for pattern in (STATEMENT, PARAGRAPH)
    )
    below = text[start:end].removesuffix(text[start:end].lstrip()).count("\n")
    if findings_follow:
        return [Passage(start if below > 1 else paragraph, end, True)]
    # The heading may be empty, and then what stands below it is the report.
    first = [Passage(start, statement, True)] if below else []
    if not below and (flattened := INNER_HEADING.search(text, start, statement)):
        first = [Passage(flattened.start(), statement, True)]
    if not is_last or text[paragraph:end].strip():
        history = paragraph
    elif text[statement - 1 : statement] != "\n" and "\n" in text[statement:end].rstrip():
        line = _end_of(LINE, text, statement, end)
        # A line that stops in mid-sentence is wrapped prose, and no more of the referral.
        history = line if _end_of(STATEMENT, text, statement, end) <= line + 1 else statement
    elif OF_HISTORY.match(text, statement, end):
        history = _end_of(STATEMENT, text, statement, end)
    else:
        history = statement
    return [*first, Passage(statement, history, True), Passage(history, end)]


def _after_method(text: str, start: int, end: int) -> list[Passage]:
    statement = _end_of(STATEMENT, text, start, end)
    is_empty = not text[start : _end_of(LINE, text, start, end)].strip()
    if is_empty and not OF_METHOD.match(text, start, statement):
        return [Passage(start, end)]
    return [Passage(start, statement, True), Passage(statement, end)]


def _end_of(part: re.Pattern[str], text: str, start: int, end: int) -> int:
    match = part.match(text, start, end)
    return match.end() if match else end
