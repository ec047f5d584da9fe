"""The words that name findings and those that assert them, and an index that finds them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from cxrgate.data.settings import Finding, Section
from cxrgate.errors import InputError, suggest
from cxrgate.labeller.words import WORD, spelled

CHOICE = re.compile(r"\{([^{}]*)\}")
PUNCTUATION = {"\u2019": "'", "\u2010": "-", "\u2013": "-", "\u2014": "-", "\u2212": "-"}
STEMS_REMEMBERED = 50_000

type Assertion = Literal["present", "absent", "uncertain", "resolved"]

ASSERTIONS: tuple[Assertion, ...] = ("present", "absent", "uncertain", "resolved")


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
        for phrase in (spelling for template in phrases for spelling in spelled_out(template)):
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
    return [phrase for own in choice[1].split("|") for phrase in spelled_out(before + own + after)]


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
    for hit in sorted(hits, key=lambda hit: (hit.start, -hit.stop)):
        if not kept or hit.stop > kept[-1].stop or hit[:2] == kept[-1][:2]:
            kept.append(hit)
    return kept


def _check_phrase(template: str) -> str:
    for phrase in spelled_out(template):
        if set(phrase) & set("{|}") or not stems_of(phrase):
            raise ValueError(f'"{template}" is no phrase. Write words, with any choice as {{a|b}}.')
    return template


Phrases = Annotated[
    list[Annotated[str, AfterValidator(_check_phrase)]], Field(default_factory=list)
]


class SignAtSite(Section):
    """Any of the signs, said of any of the sites: "the heart is mildly enlarged"."""

    signs: Phrases
    sites: Phrases


class FindingWords(Section):
    terms: Phrases
    pairs: list[SignAtSite] = Field(default_factory=list)
    hints: Phrases
    """These leave the finding uncertain at most, as "nodular opacity" does a nodule."""
    lookalikes: Phrases
    """A mention within one of these is none, as in "pericardial effusion"."""
    not_of: Phrases
    """A term that is said of one of these sites is no mention: "a fracture of the wire"."""
    includes: list[Finding] = Field(default_factory=list)
    """Findings whose mentions are this one's too."""


class Cues(Section):
    before: Phrases
    after: Phrases
    answers: Phrases
    """The whole value of a template's field, as in "Effusion: nil"."""


class Lexicon(Section):
    findings: dict[Finding, FindingWords] = Field(default_factory=dict)
    cues: dict[Assertion, Cues] = Field(default_factory=dict)
    alternatives: Phrases
    """These leave the findings on both sides uncertain."""
    asides: Phrases
    """What follows one of these says nothing of the film, as in "if a fracture is suspected"."""
    breaks: Phrases
    """No cue reaches past one of these."""
    particulars: Phrases
    """After a comma, these show a new statement, and not one more item of a denied list."""
    sites: Phrases
    """Other things that a sign can be said of."""
    summaries: Phrases
    """These show that a text which names no finding or site is a report all the same."""

    @classmethod
    def of(cls, files: Sequence[Path]) -> Self:
        """Join several files. Each adds to the lists of those before it."""
        joined: dict[str, Any] = {}
        for path in files:
            if not path.is_file():
                raise InputError(f"{path}: there is no such lexicon. Check its path.")
            joined = _joined(joined, _checked(path, path.read_bytes()))
        return cls.parse(joined, origin=str(files[-1]))._whole(files[-1])

    def included_in(self, finding: str) -> list[str]:
        """Follow `includes` to the end."""
        included = [finding]
        for name in included:
            included += [other for other in self.findings[name].includes if other not in included]
        return included[1:]

    def _whole(self, origin: Path) -> Self:
        for name, words in self.findings.items():
            where = f"{origin}, findings.{name}"
            for other in sorted(set(words.includes) - set(self.findings)):
                raise InputError(
                    f'{where}: "{other}" is not a finding. {suggest(other, self.findings)}'
                )
            if not (words.terms or words.pairs or words.includes):
                others = [other for other in self.findings if other != name]
                raise InputError(
                    f"{where} is a new finding with no terms, and so would always be negative. "
                    f"Give it some. {suggest(name, others)}"
                )
        return self

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        for name, words in self.findings.items():
            if not all(pair.signs and pair.sites for pair in words.pairs):
                raise ValueError(f'each of the pairs of {name} needs "signs" and "sites".')
        return self


@cache
def _checked(path: Path, _content: bytes) -> dict[str, Any]:
    """Parsing is slow, and so is done once for each content."""
    return Lexicon.load(path).model_dump()


def _joined(ours: Any, theirs: Any) -> Any:
    if isinstance(ours, list):
        return ours + theirs
    return ours | {
        key: _joined(ours[key], own) if key in ours else own for key, own in theirs.items()
    }
