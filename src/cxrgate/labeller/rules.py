"""The built-in labeller, which reads by rule and needs no training, torch or download."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from cxrgate.datasets.settings import HedgePolicy, lexicon_files
from cxrgate.labeller.assertion import BULLETS, JOINTS, Asserter
from cxrgate.labeller.labelling import LabellerTraits, Statement
from cxrgate.labeller.lexicon import Assertion, Lexicon, stem
from cxrgate.labeller.mentions import MentionFinder
from cxrgate.labeller.words import Words

SENTENCES_REMEMBERED = 20_000
# No statement is longer, and this way a report without punctuation takes linear time.
LONGEST_CLAUSE = 200

NOTICE = "Built-in rules for English gave these labels. Check a sample with `cxrgate review`."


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

    >>> from cxrgate.datasets.settings import lexicon_files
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
            reading.segments.extend(range(*bounds) for bounds in pairwise(ends))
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
                Claim(
                    mention.finding, range(start + mention.start, start + mention.stop), assertion
                )
                for mention, assertion in zip(mentions, assertions, strict=True)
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
            yield max(
                (place + 1 for place in between if stems[place] in JOINTS), default=between.start
            )


class BuiltInLabeller:
    def __init__(self, own_lexicon: Path | None = None) -> None:
        self._rules = RuleReader(Lexicon.of(lexicon_files(own_lexicon)))
        findings = list(self._rules.lexicon.findings)
        self.traits = LabellerTraits(findings, findings, "unknown", NOTICE)

    def statements(
        self, reports: Sequence[Words], hedged: HedgePolicy
    ) -> list[list[Statement] | None]:
        return list(map(self._statements_in, reports))

    def _statements_in(self, words: Words) -> list[Statement] | None:
        reading = self._rules.read(words)
        # "See the separate report" mentions no finding, and is not negative for that.
        if not (reading.claims or self._rules.recognises(words)):
            return None
        return [
            Statement(claim.finding, segment, claim.assertion, 1.0)
            for segment in reading.segments
            for claim in reading.claims_in(segment)
        ]
