"""Find a lexicon's phrases in a sentence, whatever its plurals, hyphens and side of the ocean."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from cxrgate.labeller.text.words import WORD, spelled

CHOICE = re.compile(r"\{([^{}]*)\}")
PUNCTUATION = {"\u2019": "'", "\u2010": "-", "\u2013": "-", "\u2014": "-", "\u2212": "-"}
STEMS_REMEMBERED = 50_000


class Hit[T](NamedTuple):
    start: int
    stop: int
    meaning: T


class PhraseIndex[T]:
    """A tree of phrases by their words, so that a longer lexicon is no slower."""

    def __init__(self) -> None:
        self._next: dict[str, PhraseIndex[T]] = {}
        self._meanings: list[T] = []

    def add(self, phrases: Iterable[str], meaning: T) -> None:
        for phrase in (one for template in phrases for one in spelled_out(template)):
            node = self
            for word in stems_of(phrase):
                node = node._next.setdefault(word, PhraseIndex())
            if meaning not in node._meanings:
                node._meanings.append(meaning)

    def find(self, stems: Sequence[str]) -> Iterator[Hit[T]]:
        """Give every match, overlapping or not, by its start and then its end."""
        for start, first in enumerate(stems):
            node, stop = self._next.get(first), start + 1
            while node:
                for meaning in node._meanings:
                    yield Hit(start, stop, meaning)
                node = node._next.get(stems[stop]) if stop < len(stems) else None
                stop += 1


def spelled_out(template: str) -> list[str]:
    """List the phrases that a template's choices make.

    >>> spelled_out("{chest|pleural} drain{|age}")
    ['chest drain', 'chest drainage', 'pleural drain', 'pleural drainage']
    """
    if not (choice := CHOICE.search(template)):
        return [template]
    before, after = template[: choice.start()], template[choice.end() :]
    return [one for own in choice[1].split("|") for one in spelled_out(before + own + after)]


def stems_of(phrase: str) -> list[str]:
    """Spell a lexicon's phrase as a report's words are spelled.

    >>> stems_of("Air-space opacities, oedema"), stems_of("air space opacity, edema")
    (['air', 'space', 'opacity', ',', 'edema'], ['air', 'space', 'opacity', ',', 'edema'])
    """
    return [stem(spelled(word)) for word in WORD.findall(re.sub(r"(?<=\w)-(?=\w)", " ", phrase))]


@lru_cache(STEMS_REMEMBERED)
def stem(word: str) -> str:
    """Drop a plural, and a British "ae" or "oe". The result need not be a word."""
    word = PUNCTUATION.get(word, word).replace("ae", "e").replace("oe", "e")
    if len(word) <= 3 or not word.endswith("s") or word.endswith(("ss", "is", "us")):
        return word
    return re.sub(r"(?<=ss)es$|s$", "", re.sub(r"ies$", "y", word))


def longest[T](hits: Iterable[Hit[T]]) -> list[Hit[T]]:
    """Keep the hits that lie within no longer one."""
    kept: list[Hit[T]] = []
    for hit in sorted(hits, key=lambda one: (one.start, -one.stop)):
        if not kept or hit.stop > kept[-1].stop or hit[:2] == kept[-1][:2]:
            kept.append(hit)
    return kept
