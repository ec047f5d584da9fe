"""The words that name findings and those that assert them, and an index that finds them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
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

type Judgement = Assertion | Literal["unclear", "indirect"]
"""An unclear mention leaves its finding unknown, because the rules cannot tell what is meant. So
does an indirect one, such as an earlier film's, unless the report also speaks of it directly."""

MAX_PHRASES, MAX_FINDINGS = 50_000, 500
MAX_TEMPLATE_CHARACTERS, MAX_TEMPLATE_CHOICES, MAX_PHRASE_WORDS = 500, 20, 20
ASSERTIONS: tuple[Assertion, ...] = ("present", "absent", "uncertain", "resolved")


class Hit[T](NamedTuple):
    start: int
    stop: int
    meaning: T


class PhraseIndex[T]:
    """A tree of phrases by their words, so that a longer lexicon is no slower."""

    def __init__(self) -> None:
        self._next: dict[str, PhraseIndex[T]] = {}
        self._meanings: dict[T, None] = {}

    def add(self, phrases: Iterable[str], meaning: T) -> None:
        for phrase in chain.from_iterable(map(phrases_of, phrases)):
            node = self
            for word in phrase:
                node = node._next.get(word) or node._next.setdefault(word, PhraseIndex())
            node._meanings[meaning] = None

    def find(self, stems: Sequence[str]) -> Iterator[Hit[T]]:
        """Give every match, overlapping or not, by its start and then its end."""
        for start, first in enumerate(stems):
            if first not in self._next:
                continue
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


@lru_cache(MAX_PHRASES)
def phrases_of(template: str) -> tuple[tuple[str, ...], ...]:
    """Give the stems of each phrase that a template makes."""
    return tuple(tuple(stems_of(phrase)) for phrase in spelled_out(template))


def words_in(templates: Iterable[str]) -> set[str]:
    return {word for template in templates for phrase in phrases_of(template) for word in phrase}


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


def _count_phrases(template: str) -> int:
    """Count what `spelled_out` would give, without making it."""
    if len(template) > MAX_TEMPLATE_CHARACTERS or template.count("{") > MAX_TEMPLATE_CHOICES:
        raise ValueError(
            f'"{template[:40]}…" is past the limit of {MAX_TEMPLATE_CHARACTERS} characters and '
            f"{MAX_TEMPLATE_CHOICES} choices. Write it as several phrases."
        )
    count = 1
    while choice := CHOICE.search(template):
        count *= choice[1].count("|") + 1
        template = template[: choice.start()] + template[choice.end() :]
    return count


def _templates_in(settings: object) -> Iterator[str]:
    if isinstance(settings, str):
        yield settings
    elif isinstance(settings, dict | list):
        for part in settings.values() if isinstance(settings, dict) else settings:
            yield from _templates_in(part)


def _check_phrase(template: str) -> str:
    for phrase in phrases_of(template):
        if not phrase or not set(phrase).isdisjoint("{|}"):
            raise ValueError(f'"{template}" is no phrase. Write words, with any choice as {{a|b}}.')
        if len(phrase) > MAX_PHRASE_WORDS:
            raise ValueError(f'"{template}" has over {MAX_PHRASE_WORDS} words. Shorten it.')
    return template


Phrases = Annotated[
    list[Annotated[str, AfterValidator(_check_phrase)]], Field(default_factory=list)
]


class SignAtSite(Section):
    """Any of the signs, said of any of the sites: "the heart is mildly enlarged"."""

    signs: Phrases
    sites: Phrases
    means: Literal["present", "absent", "indirect"] = "present"
    """A normal heart denies cardiomegaly, and a blunted angle is only a clue to an effusion."""


class FindingWords(Section):
    terms: Phrases
    pairs: list[SignAtSite] = Field(default_factory=list)
    hints: Phrases
    """These leave the finding uncertain at most, as "nodular opacity" does a nodule."""
    clues: Phrases
    """These leave it unknown, unless the report states or denies it: "cardiothoracic ratio"."""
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
    changes: Phrases
    """A denial of one of these leaves the finding standing: "no growth of the nodule"."""
    evidence: Phrases
    """A denial of one of these is a denial of the finding: "no trace of the effusion"."""
    restrictions: Phrases
    """A denial with one of these does not say whether there is any: "no new nodule"."""
    earlier: Phrases
    """With a past tense, these put a finding on another film."""
    relatives: Phrases
    """Other people, whose findings are not the patient's."""
    no_account: Phrases
    """These say nothing of what a film shows: "unchanged", "non-diagnostic"."""
    wholes: Phrases
    """What is said of one of these is said of the whole film: "stable chest"."""

    @classmethod
    def of(cls, files: Sequence[Path]) -> Self:
        """Join several files. Each adds to the lists of those before it."""
        joined: dict[str, Any] = {}
        for path in files:
            if not path.is_file():
                raise InputError(f"{path}: there is no such lexicon. Check its path.")
            joined = _joined(joined, _checked(path, path.read_bytes()))
        return cls.parse(joined, origin=str(files[-1]))._checked_across_files(files[-1])

    def included_in(self, finding: str) -> list[str]:
        """Follow `includes` to the end."""
        included = [finding]
        for name in included:
            included += [other for other in self.findings[name].includes if other not in included]
        return included[1:]

    def vocabulary(self) -> set[str]:
        """Give the stems of all the words in the lexicon's phrases."""
        return words_in(_templates_in(self.model_dump()))

    def _checked_across_files(self, origin: Path) -> Self:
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

    @model_validator(mode="before")
    @classmethod
    def _check_size(cls, given: Any) -> Any:
        """Refuse too many phrases before any is spelled out, since choices multiply."""
        total = 0
        for template in _templates_in(given):
            if (total := total + _count_phrases(template)) > MAX_PHRASES:
                raise ValueError(
                    f'with "{template}", the choices make more than the limit of '
                    f"{MAX_PHRASES:,} phrases. Write fewer or shorter choices."
                )
        findings = given.get("findings") if isinstance(given, dict) else None
        if isinstance(findings, dict) and len(findings) > MAX_FINDINGS:
            raise ValueError(f"{len(findings):,} findings are past the limit of {MAX_FINDINGS}.")
        return given

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        for name, words in self.findings.items():
            if not all(pair.signs and pair.sites for pair in words.pairs):
                raise ValueError(f'each of the pairs of {name} needs "signs" and "sites".')
        return self


@cache
def _checked(path: Path, _content: bytes) -> dict[str, Any]:
    """Parse a lexicon's file. That is slow, so it is done once for each content."""
    return Lexicon.load(path).model_dump()


def _joined(ours: Any, theirs: Any) -> Any:
    if isinstance(ours, list):
        return ours + theirs
    return ours | {
        key: _joined(ours[key], own) if key in ours else own for key, own in theirs.items()
    }
