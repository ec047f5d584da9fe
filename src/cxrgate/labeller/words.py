"""Split a report into sentences and lower-case words, whatever its capitals and line breaks."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from cxrgate.labeller.sections import (
    BLANK_LINE,
    LETTERS,
    LINE_END,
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

WORD = re.compile(rf"\d+(?:\.\d+)+|{LETTERS}|[^\w\s]")
# As HL7, Word and PDF text write them. Beside a plain line break, they make no second one.
OTHER_LINE_BREAK = re.compile(r"(?<!\n)[\r\v\f\x85\u2028\u2029](?![\r\f]*\n)")
ANSWER = r"[ \t]*(?:yes|no)[ \t\r]*(?:[.\n]|\Z)"
FULL_STOP = re.compile(
    rf"{NOT_AFTER_AN_INITIAL}(?<!\bdr)(?<!\bvs)(?<!approx)\.(?!\d)|!|\?(?![a-z]|{ANSWER})", re.I
)
LIST_ITEM = rf"\n(?=[ \t]*(?:[-*\u2022][ \t]|\(?\w{{1,3}}\)|\d+\.\s|{LETTERS}:))"
# Only where there is no full stop at all can any line break be trusted to end a statement.
LINE_BREAK = re.compile(rf"(?i:{LINE_END})|{LIST_ITEM}|{BLANK_LINE}")
BREAK_IN_PROSE = re.compile(rf"(?i:{LINE_END})(?=[ \t]*[A-Z][a-z])|{LIST_ITEM}|{BLANK_LINE}")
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
    """Any `range` here is one of word numbers."""

    spellings: list[str]
    starts: list[int]
    ends: list[int]
    sentences: list[range]

    @classmethod
    def of(cls, text: str) -> Self:
        """Take the words of the final report."""
        return cls.with_doubtful(text)[0]

    @classmethod
    def with_doubtful(cls, text: str) -> tuple[Self, Self]:
        """Take the words of the final report, and apart from them those that may be part of it."""
        text = OTHER_LINE_BREAK.sub("\n", text)
        final, doubtful = cls([], [], [], []), cls([], [], [], [])
        for start, end, in_doubt in passages(text):
            for extent in _sentences(text, start, end):
                sentence = list(WORD.finditer(text, *extent))
                spellings = [spelled(word[0]) for word in sentence]
                phrase = " ".join(spellings)
                is_request = bool(REQUEST.match(phrase))
                # A request that opens a report is the referrer's. A later one may be a suspicion.
                is_idle = NOTHING.fullmatch(phrase) or (is_request and not final)
                if any(map(str.isalpha, phrase)) and not is_idle:
                    words = doubtful if in_doubt or is_request else final
                    words.sentences.append(range(len(words), len(words) + len(sentence)))
                    words.spellings.extend(spellings)
                    words.starts.extend(word.start() for word in sentence)
                    words.ends.extend(word.end() for word in sentence)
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


def spelled(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()


def _sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    stops = {stop.end() for stop in FULL_STOP.finditer(text, start, end)}
    breaks = (BREAK_IN_PROSE if stops else LINE_BREAK).finditer(text, start, end)
    stops |= {stop.end() for stop in breaks}
    return pairwise(sorted({start, *stops, end}))
