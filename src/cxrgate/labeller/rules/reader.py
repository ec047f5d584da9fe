"""Read a report's words by rule: its segments, and each finding that they assert."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from cxrgate.labeller.rules.assertion import BULLETS, JOINTS, Asserter
from cxrgate.labeller.rules.lexicon import Assertion, Lexicon
from cxrgate.labeller.rules.mentions import MentionFinder
from cxrgate.labeller.rules.phrases import stem
from cxrgate.labeller.text.words import Words

SENTENCES_REMEMBERED = 20_000
# No statement is longer, and this way a report without punctuation takes linear time.
LONGEST_CLAUSE = 200


class Claim(NamedTuple):
    """What some words say of a finding."""

    finding: str
    words: range
    assertion: Assertion


@dataclass(frozen=True)
class RuleReading:
    segments: list[range]
    claims: list[Claim]

    def claims_in(self, segment: range) -> list[Claim]:
        return [claim for claim in self.claims if claim.words.start in segment]

    def findings(self, *assertions: Assertion) -> set[str]:
        return {claim.finding for claim in self.claims if claim.assertion in assertions}


class RuleReader:
    """A lexicon, ready to read.

    >>> from cxrgate.config.cohorts import lexicon_files
    >>> words = Words.of("Small left pleural effusion, no pneumothorax.")
    >>> reading = RuleReader(Lexicon.of(lexicon_files())).read(words)
    >>> [(claim.finding, claim.assertion) for claim in reading.claims]
    [('effusion', 'present'), ('pneumothorax', 'absent')]
    >>> list(map(words.phrase, reading.segments))
    ['small left pleural effusion ,', 'no pneumothorax .']
    """

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self._finder, self._asserter = MentionFinder(lexicon), Asserter(lexicon)
        # Reports repeat their sentences a lot.
        self._read_sentence = lru_cache(SENTENCES_REMEMBERED)(self._cuts_and_claims)

    def read(self, words: Words) -> RuleReading:
        reading = RuleReading([], [])
        lead_in: Sequence[str] = ()
        for sentence in words.sentences:
            places = [word for word in sentence if not _is_hyphen(words, word)]
            stems = [stem(words.spellings[word]) for word in places]
            is_item = stems[0] in BULLETS
            carried = lead_in if is_item else ()
            lead_in = carried or (self._asserter.lead_in(stems) if stems[-1] == ":" else ())
            cuts, claims = self._read_sentence((*carried, *stems))
            places = [sentence.start] * len(carried) + places
            ends = sorted({sentence.start, *(places[cut] for cut in cuts), sentence.stop})
            reading.segments.extend(range(*one) for one in pairwise(ends))
            reading.claims.extend(
                Claim(finding, range(places[own.start], places[own.stop - 1] + 1), assertion)
                for finding, own, assertion in claims
            )
        return reading

    def recognises(self, words: Words) -> bool:
        """Tell whether any of the words is one that the lexicon expects of a report."""
        return self._finder.knows_any([stem(word) for word in words.spellings if word != "-"])

    def _cuts_and_claims(self, sentence: tuple[str, ...]) -> tuple[list[int], list[Claim]]:
        stems, cuts, claims = list(sentence), [], []
        for clause in self._clauses(stems):
            own, start = stems[clause.start : clause.stop], clause.start
            mentions = self._finder.find(own)
            assertions = self._asserter.judge(own, mentions) if mentions else []
            found = [
                Claim(one.finding, range(start + one.start, start + one.stop), assertion)
                for one, assertion in zip(mentions, assertions, strict=True)
                if assertion
            ]
            cuts += [start, *_cuts_between(found, stems)]
            claims += found
        return cuts, claims

    def _clauses(self, stems: list[str]) -> Iterator[range]:
        for clause in self._asserter.clauses(stems):
            for start in clause[::LONGEST_CLAUSE]:
                yield range(start, min(start + LONGEST_CLAUSE, clause.stop))


def _is_hyphen(words: Words, word: int) -> bool:
    """Tell a hyphen in "air-space" from a dash, which may part a field from its value."""
    return (
        stem(words.spellings[word]) == "-"
        and 0 < word < len(words) - 1
        and (words.ends[word - 1], words.ends[word]) == (words.starts[word], words.starts[word + 1])
        and (words.spellings[word - 1] + words.spellings[word + 1]).isalnum()
    )


def _cuts_between(claims: list[Claim], stems: list[str]) -> Iterator[int]:
    """Part claims that differ in their assertion, after a joint if there is one."""
    for first, second in pairwise(claims):
        if first.assertion != second.assertion and first.words.stop <= second.words.start:
            between = range(first.words.stop, second.words.start)
            yield max((one + 1 for one in between if stems[one] in JOINTS), default=between.start)
