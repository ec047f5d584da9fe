"""Split a report into sentences and lower-case words, whatever its capitals and line breaks."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Self

from cxrgate.labeller.sections import (
    ENDS_UNFINISHED,
    LETTERS,
    NOT_AFTER_AN_INITIAL,
    passages,
)

# These cast doubt on what follows them, and none on what went before: "a mass suspicious for…".
ONWARD = (
    r"suggest(s|ing|ive)?|(concern(ing)?|suspicio(n|us)|worrisome|question) (for|of)"
    r"|(evaluate|assess) for|r / o"
)
# The month has a number or a preposition beside it.
MAY = r"(?<!since )(?<!from )(?<!\bin )may(?! \d)"
MODAL = rf"{MAY}|might|could|possibl[ey]|probabl[ey]|questionabl[ey]|query|suspect(ed)?|rule out"
NOT_EXCLUDED = r"(not|cannot|can . t|difficult to)( \w+){0,2} (excluded?|ruled? out)"

HEDGE_WORDS = re.compile(rf"\b({ONWARD}|{MODAL}|{NOT_EXCLUDED}|equivocal|versus|vs)\b|\?")
ANYWHERE = re.compile(rf"({ONWARD})\b|\? \w")
AFTER_A_JOINT = re.compile(rf"({MODAL})\b")
AFTER_A_COMMA = re.compile(rf"(\w+ ){{0,4}}{NOT_EXCLUDED}\b")

EMPTY_BOX, TICKED_BOX = "\u2610", "\u2612"
BOX = r"\[ ?[xX\u2713\u2714_]? ?\]|\( ?[xX\u2713\u2714]? ?\)|[\u2610-\u2612\u25a1]"
WORD = re.compile(rf"\d++(?:\.\d+)+|{LETTERS}|{BOX}|[^\w\s]")
# As HL7, Word and PDF text write them. Beside a plain line break, they make no second one.
OTHER_LINE_BREAK = re.compile(r"(?<!\n)[\r\v\f\x85\u2028\u2029](?![\r\f]{0,3}\n)")
ANSWER = r"(?:yes|no|none|nil|absent|present|negative|not (?:seen|present|identified))"
ANSWER_AHEAD = rf"(?:\s*+{ANSWER}[ \t\r]*+(?:[.,\n]|{BOX}|\Z)|[ \t]*+(?:{BOX}))"
FULL_STOP = re.compile(
    # Dots may lead from a field to its answer, and then they end nothing.
    rf"(?=[.!?])(?:(?P<leader>\.{{3,}}+(?={ANSWER_AHEAD}))|\.{{3,}}+|!|\?(?![a-z]|{ANSWER_AHEAD})"
    rf"|{NOT_AFTER_AN_INITIAL}(?<!\bdr)(?<!\bvs)(?<!approx)\.(?!\d))",
    re.IGNORECASE,
)
LINE = re.compile(r"\S(?:[^\n]*\S)?")
ANSWER_LINE = re.compile(rf"{ANSWER}\.?", re.IGNORECASE)
LIST_ITEM = re.compile(rf"[-*\u2022][ \t]|\||\(?\w{{1,3}}\)|\d+\.(?!\S)|{LETTERS}:|{BOX}")
ENDS_IN_A_WORD = re.compile(rf"(?:[\w\u0300-\u036f)\]%|]|{BOX})\Z")
GOES_ON = re.compile(r"(?:and|nor|of|or)\b", re.IGNORECASE)
SPELLINGS_REMEMBERED = 50_000
REQUEST = re.compile(r"(please )?(rule out|r / o|(evaluate|assess) for)\b")
NOTHING = re.compile(r"(n / a|nan?|none|null|pending|x+)( \.)?")
CONTRASTS = {"although", "but", "however", "whereas"}


def opens_hedge(before: str, ahead: str) -> bool:
    """Tell whether the phrase `ahead` starts a doubt that does not reach back past `before`."""
    return bool(
        ANYWHERE.match(ahead)
        or (before in (",", "and", "which", "with") and AFTER_A_JOINT.match(ahead))
        or (before == "," and AFTER_A_COMMA.match(ahead))
    )


@dataclass(frozen=True)
class Words:
    """A report's words and their places in its text. Every `range` counts words."""

    spellings: list[str]
    starts: list[int]
    ends: list[int]
    sentences: list[range]
    in_addenda: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, text: str) -> Self:
        """Take the words of the final report."""
        return cls.with_doubtful(text)[0]

    @classmethod
    def with_doubtful(cls, text: str) -> tuple[Self, Self]:
        """Take the words of the final report, and apart from them those that may be part of it."""
        text = OTHER_LINE_BREAK.sub("\n", text)
        final, doubtful = cls([], [], [], []), cls([], [], [], [])
        for start, end, in_doubt, is_addendum in passages(text):
            for extent in _sentences(text, start, end):
                sentence = list(WORD.finditer(text, *extent))
                spellings = list(map(spelled, map(re.Match.group, sentence)))
                phrase = " ".join(spellings)
                is_request = bool(REQUEST.match(phrase))
                # A request that opens a report is the referrer's. A later one may be a suspicion.
                is_idle = NOTHING.fullmatch(phrase) or (is_request and not final)
                if any(map(str.isalpha, phrase)) and not is_idle:
                    words = doubtful if in_doubt or is_request else final
                    words.sentences.append(range(len(words), len(words) + len(sentence)))
                    words.in_addenda.update(words.sentences[-1] if is_addendum else ())
                    words.spellings.extend(spellings)
                    words.starts.extend(map(re.Match.start, sentence))
                    words.ends.extend(map(re.Match.end, sentence))
        return final, doubtful

    def __len__(self) -> int:
        return len(self.spellings)

    def phrase(self, words: range) -> str:
        return " ".join(self.spellings[words.start : words.stop])

    def extent(self, words: range) -> tuple[int, int]:
        """Place some words in the report's own text."""
        return self.starts[words.start], self.ends[words.stop - 1]

    def between(self, start: int, end: int) -> range:
        """Take the words that begin in this stretch of the text."""
        return range(bisect_right(self.starts, start - 1), bisect_left(self.starts, end))

    def only(self, sentences: Sequence[range]) -> Self:
        kept = [word for sentence in sentences for word in sentence]
        spellings = [self.spellings[word] for word in kept]
        starts, ends = ([places[word] for word in kept] for places in (self.starts, self.ends))
        moved = [
            range(bisect_left(kept, sentence.start), bisect_left(kept, sentence.stop))
            for sentence in sentences
        ]
        return type(self)(spellings, starts, ends, moved)

    def is_hedged(self, words: range) -> bool:
        return bool(HEDGE_WORDS.search(self.phrase(words)))

    def clauses(self) -> list[range]:
        """Cut by rule, for a labeller that has learned from no spans.

        >>> words = Words.of("Large effusion, possibly a mass. No fracture, nodule or scar.")
        >>> list(map(words.phrase, words.clauses()))
        ['large effusion ,', 'possibly a mass .', 'no fracture , nodule or scar .']
        """
        clauses = []
        for sentence in self.sentences:
            cuts = [word for word in sentence[1:-1] if self._opens_clause(word, sentence)]
            clauses += [range(*ends) for ends in pairwise([sentence.start, *cuts, sentence.stop])]
        return clauses

    def _opens_clause(self, word: int, sentence: range) -> bool:
        # A comma alone is no cut, since one "no" may govern a whole list.
        before, own = self.spellings[word - 1 : word + 1]
        ahead = self.phrase(range(word, sentence.stop)[:10])
        return before == ";" or own in CONTRASTS or opens_hedge(before, ahead)


@lru_cache(SPELLINGS_REMEMBERED)
def spelled(word: str) -> str:
    """Give a word in lower case, and any tick box as one of two characters."""
    if re.fullmatch(BOX, word):
        return TICKED_BOX if set(word) & set("xX\u2713\u2714\u2611\u2612") else EMPTY_BOX
    return unicodedata.normalize("NFKC", word).casefold()


def _sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    found = FULL_STOP.finditer(text, start, end)
    stops = {stop.end() for stop in found if not stop["leader"]}
    lines = list(LINE.finditer(text, start, end))
    return pairwise(sorted({start, *stops, *_ending_lines(text, lines, bool(stops)), end}))


def _ending_lines(text: str, lines: list[re.Match[str]], has_stops: bool) -> Iterator[int]:
    """Give the end of each line that ends a statement, and was not merely wrapped."""
    has_capitals = is_answer = False
    for above, below in pairwise(lines):
        has_capitals |= above[0] != above[0].lower()
        ending, is_spaced = above[0][-20:], text.count("\n", above.end(), below.start()) > 1
        is_capitalised = below[0][0].isupper() and below[0][1:2].islower()
        # Where statements begin with a capital, a line that has none begins no statement.
        is_lower = has_capitals and below[0][0].islower()
        was_answer = is_answer and not is_lower
        is_unfinished = bool(ENDS_UNFINISHED.search(ending))
        is_answer = _answers(below[0], ending, has_stops) and not (was_answer or is_unfinished)
        if is_answer:
            ends = False
        elif was_answer or LIST_ITEM.match(below[0]):
            ends = True
        elif is_unfinished:
            # In a form, "Effusion no" is whole.
            is_field = not has_stops and ending.lower().endswith(" no")
            ends = is_capitalised and (is_spaced or is_field)
        elif not ENDS_IN_A_WORD.search(ending):
            ends = is_spaced and not is_lower
        elif is_lower or GOES_ON.match(below[0]):
            ends = False
        else:
            ends = is_spaced or is_capitalised or not has_stops
        if ends:
            yield above.end()


def _answers(line: str, above: str, has_stops: bool) -> bool:
    """Tell whether a line is the answer to a field whose name stands above it."""
    if not ANSWER_LINE.fullmatch(line):
        return False
    # In wrapped prose, a "no" may happen to have a line to itself.
    return above[-1] in ":?" or (above[-1].isalpha() and not (has_stops and line in ("no", "NO")))
