"""The words that name findings, and those that assert them. A hospital's file adds to ours."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from cxrgate.config.section import Finding, Section
from cxrgate.errors import InputError, suggest
from cxrgate.labeller.rules.phrases import spelled_out, stems_of

type Assertion = Literal["present", "absent", "uncertain", "resolved"]

ASSERTIONS: tuple[Assertion, ...] = ("present", "absent", "uncertain", "resolved")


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
            included += [one for one in self.findings[name].includes if one not in included]
        return included[1:]

    def _whole(self, origin: Path) -> Self:
        for name, words in self.findings.items():
            where = f"{origin}, findings.{name}"
            for other in sorted(set(words.includes) - set(self.findings)):
                raise InputError(
                    f'{where}: "{other}" is not a finding. {suggest(other, self.findings)}'
                )
            if not (words.terms or words.pairs or words.includes):
                others = [one for one in self.findings if one != name]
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
