"""A report as lower-case words, so that capitals, line breaks and headings change nothing."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from cxrgate.labeller.text.hedges import HEDGE_WORDS, opens_hedge
from cxrgate.labeller.text.sections import LETTERS, LINE_END, NOT_AFTER_AN_INITIAL, passages

WORD = re.compile(rf"\d+(?:\.\d+)+|{LETTERS}|[^\w\s]")
FULL_STOP = re.compile(
    rf"{NOT_AFTER_AN_INITIAL}(?<!\bdr)(?<!\bvs)(?<!approx)\.(?!\d)|!|\?(?![a-z])", re.I
)
LIST_ITEM = re.compile(rf"\n(?=[ \t]*(?:[-*\u2022][ \t]|\d\)|{LETTERS}:))")
NO_FINDING = re.compile(
    r"(please )?(rule out|r / o|(evaluate|assess) for)\b.*|(n / a|nan?|none|null|pending|x+)( \.)?"
)
CONTRASTS = {"although", "but", "however", "whereas"}


@dataclass(frozen=True)
class Words:
    """Any `range` here is one of word numbers."""

    spellings: list[str]
    starts: list[int]
    ends: list[int]
    sentences: list[range]

    @classmethod
    def of(cls, text: str) -> Self:
        words = cls([], [], [], [])
        for passage in passages(text):
            for extent in _sentences(text, *passage):
                sentence = list(WORD.finditer(text, *extent))
                spellings = [unicodedata.normalize("NFKC", word[0]).casefold() for word in sentence]
                phrase = " ".join(spellings)
                if any(map(str.isalpha, phrase)) and not NO_FINDING.fullmatch(phrase):
                    words.sentences.append(range(len(words), len(words) + len(sentence)))
                    words.spellings.extend(spellings)
                    words.starts.extend(word.start() for word in sentence)
                    words.ends.extend(word.end() for word in sentence)
        return words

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
            range(bisect_left(kept, one.start), bisect_left(kept, one.stop)) for one in sentences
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


def _sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Only where there is no full stop at all can a line break be trusted to end a statement."""
    stops = {stop.end() for stop in FULL_STOP.finditer(text, start, end)}
    breaks = LIST_ITEM if stops else re.compile(f"{LINE_END}|{LIST_ITEM.pattern}", re.I)
    stops |= {line.end() for line in breaks.finditer(text, start, end)}
    return pairwise(sorted({start, *stops, end}))
