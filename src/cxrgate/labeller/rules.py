"""The built-in labeller, which reads by rule and needs no training, torch or download."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from cxrgate.datasets.settings import HedgePolicy, lexicon_files
from cxrgate.labeller.assertion import JOINTS, Asserter
from cxrgate.labeller.labelling import Gap, LabellerTraits, ReportReading, Statement
from cxrgate.labeller.lexicon import Judgement, Lexicon, stem
from cxrgate.labeller.mentions import MentionFinder
from cxrgate.labeller.understanding import Account, AccountJudge, Vocabulary, covers_the_unmentioned
from cxrgate.labeller.words import EMPTY_BOX, TICKED_BOX, Words

NOTICE = "Built-in rules for English gave these labels. Check a sample with `cxrgate review`."
SENTENCES_REMEMBERED = 20_000
# No statement is longer, and this way a report without punctuation takes linear time.
LONGEST_CLAUSE, LONGEST_LEAD_IN = 200, 20
BULLETS = frozenset("-*\u2022")
HYPHENS = frozenset("-\u2010\u2013\u2014\u2212")
BOXES = frozenset({EMPTY_BOX, TICKED_BOX})
OPTIONS = frozenset({"absent", "no", "present", "yes"})
STRENGTH: dict[Judgement, int] = {"present": 3, "uncertain": 2, "unclear": 2, "indirect": 1}

type PlacedStems = list[tuple[int, str]]
"""Stems, each with the place in its sentence of the word that it stands for."""


class Claim(NamedTuple):
    """What some words say of a finding."""

    finding: str
    words: range
    assertion: Judgement


@dataclass(frozen=True)
class RuleReading:
    segments: list[range]
    claims: list[Claim]
    """In the order of their words."""
    accounts: set[Account]

    def claims_in(self, segment: range) -> list[Claim]:
        start, stop = (
            bisect_left(self.claims, word, key=lambda claim: claim.words.start)
            for word in (segment.start, segment.stop)
        )
        return self.claims[start:stop]

    def findings(self, *assertions: Judgement) -> set[str]:
        return {claim.finding for claim in self.claims if claim.assertion in assertions}

    def unknown_findings(self) -> set[str]:
        """Give the findings that are mentioned, and neither stated nor surely denied."""
        indirect = self.findings("indirect") - self.findings("absent", "resolved")
        return (indirect | self.findings("uncertain", "unclear")) - self.findings("present")


class _Sentence(NamedTuple):
    cuts: list[int]
    claims: list[Claim]
    accounts: set[Account]


class RuleReader:
    """Read reports with a lexicon.

    >>> words = Words.of("Small left pleural effusion, no pneumothorax.")
    >>> reading = RuleReader(Lexicon.of(lexicon_files())).read(words)
    >>> [(claim.finding, claim.assertion) for claim in reading.claims]
    [('effusion', 'present'), ('pneumothorax', 'absent')]
    >>> list(map(words.phrase, reading.segments))
    ['small left pleural effusion ,', 'no pneumothorax .']
    """

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon, self.vocabulary = lexicon, Vocabulary(lexicon)
        self._finder, self._asserter = MentionFinder(lexicon), Asserter(lexicon)
        self._accounts = AccountJudge(lexicon)
        # Reports repeat their sentences a lot.
        self._read_sentence = lru_cache(SENTENCES_REMEMBERED)(self._read_with_repairs)

    def read(self, words: Words) -> RuleReading:
        segments: list[range] = []
        claims, accounts = [], set[Account]()
        lead_in: list[str] = []
        for sentence in words.sentences:
            places: Sequence[int] = sentence
            spellings = words.spellings[sentence.start : sentence.stop]
            if not HYPHENS.isdisjoint(spellings):
                places = [word for word in sentence if not _is_hyphen(words, word)]
                spellings = [words.spellings[word] for word in places]
            if lead_in and stem(spellings[0]) in BULLETS:
                spellings, places = lead_in + spellings, [sentence.start] * len(lead_in) + [*places]
            elif spellings[-1] == ":" and self._asserter.is_lead_in(list(map(stem, spellings))):
                lead_in = spellings[-LONGEST_LEAD_IN:-1]
            else:
                lead_in = []
            read = self._read_sentence(tuple(spellings))
            ends = sorted({sentence.start, *map(places.__getitem__, read.cuts), sentence.stop})
            segments += map(range, ends, ends[1:])
            claims += _moved(read.claims, places)
            accounts |= read.accounts
        return RuleReading(segments, claims, accounts)

    def gap_in(self, words: Words, reading: RuleReading) -> Gap | None:
        """Say why an English labeller cannot take a report's silence for absence, if it cannot."""
        if not self.vocabulary.is_english(words.spellings):
            return "language"
        return None if covers_the_unmentioned(reading.accounts) else "no_account"

    def _read_with_repairs(self, spellings: tuple[str, ...]) -> _Sentence:
        """Read a sentence as written and as repaired. A finding that they differ on is unclear."""
        stems = list(enumerate(map(stem, spellings)))
        written = self._read_stems(stems)
        if (repairs := self.vocabulary.repaired(spellings)) == stems:
            return written
        repaired = self._read_stems(repairs)
        differences = _strengths(written.claims).items() ^ _strengths(repaired.claims).items()
        differing = {finding for finding, _ in differences}
        claims = {claim for claim in written.claims if claim.finding not in differing} | {
            claim._replace(assertion="unclear")
            for claim in written.claims + repaired.claims
            if claim.finding in differing
        }
        ordered = sorted(
            claims, key=lambda claim: (claim.words.start, claim.words.stop, claim[::2])
        )
        return written._replace(claims=ordered)

    def _read_stems(self, placed: PlacedStems) -> _Sentence:
        read = _Sentence([], [], set())
        for part, is_unticked in _parted_by_boxes(placed):
            all_places, all_stems = zip(*part, strict=True)
            for clause in self._clauses(all_stems):
                places, stems = (own[clause.start : clause.stop] for own in (all_places, all_stems))
                claims, account = self._read_clause(stems, is_unticked)
                read.cuts.extend(places[cut] for cut in (0, *_cuts_between(claims, stems)))
                read.claims.extend(_moved(claims, places))
                read.accounts.add(account)
        return read

    def _read_clause(self, stems: Sequence[str], is_unticked: bool) -> tuple[list[Claim], Account]:
        mentions, has_site = self._finder.find(stems)
        judgements = self._asserter.judge(stems, mentions) if mentions else []
        claims = []
        for mention, judgement in zip(mentions, judgements, strict=True):
            if judgement and is_unticked:
                # An empty box before "no effusion" does not state one.
                judgement = "absent" if judgement == "present" else "indirect"
            if judgement:
                claims.append(Claim(mention.finding, range(mention.start, mention.stop), judgement))
        has_finding = any(claim.assertion != "indirect" for claim in claims)
        if is_unticked:
            return claims, "part" if has_finding else "nothing"
        return claims, self._accounts.judge(stems, has_finding=has_finding, has_site=has_site)

    def _clauses(self, stems: Sequence[str]) -> Iterator[range]:
        for clause in self._asserter.clauses(stems):
            for start in clause[::LONGEST_CLAUSE]:
                yield range(start, min(start + LONGEST_CLAUSE, clause.stop))


class BuiltInLabeller:
    def __init__(self, own_lexicon: Path | None = None) -> None:
        ours = Lexicon.of(lexicon_files())
        lexicon = Lexicon.of(lexicon_files(own_lexicon)) if own_lexicon else ours
        self._rules = RuleReader(lexicon)
        findings = list(lexicon.findings)
        self.traits = LabellerTraits(findings, findings, "unknown", NOTICE)
        self._own_words = self._rules.vocabulary.words - ours.vocabulary() if own_lexicon else set()
        self._own_findings = [
            name for name, words in lexicon.findings.items() if words != ours.findings.get(name)
        ]

    def read(self, reports: Sequence[Words], hedged: HedgePolicy) -> list[ReportReading]:
        return list(map(self._read, reports))

    def _read(self, words: Words) -> ReportReading:
        reading = self._rules.read(words)
        statements = [
            Statement(claim.finding, segment, claim.assertion, 1.0)
            for segment, claim in _with_segments(reading)
        ]
        gap = self._rules.gap_in(words, reading)
        if gap == "language" and not self._own_words.isdisjoint(map(stem, words.spellings)):
            # It is in the language of the hospital's lexicon, which may not name every finding.
            if covers_the_unmentioned(reading.accounts):
                return ReportReading(statements, self._own_findings)
            gap = "no_account"
        return ReportReading(statements, () if gap else self.traits.known, gap)


def _moved(claims: list[Claim], places: Sequence[int]) -> list[Claim]:
    """Renumber the words of claims: word `n` becomes `places[n]`."""
    return [
        Claim(finding, range(places[words.start], places[words.stop - 1] + 1), assertion)
        for finding, words, assertion in claims
    ]


def _with_segments(reading: RuleReading) -> Iterator[tuple[range, Claim]]:
    segments, segment = iter(reading.segments), range(0)
    for claim in reading.claims:
        while claim.words.start >= segment.stop:
            segment = next(segments)
        yield segment, claim


def _strengths(claims: list[Claim]) -> dict[str, int]:
    """Give the strength of each finding's strongest claim, unless all deny it."""
    ranked = ((STRENGTH.get(claim.assertion, 0), claim.finding) for claim in claims)
    return {finding: strength for strength, finding in sorted(ranked) if strength}


def _parted_by_boxes(placed: PlacedStems) -> Iterator[tuple[PlacedStems, bool]]:
    """Cut a sentence into the words of each tick box, and say whether that box is empty."""
    if BOXES.isdisjoint(map(itemgetter(1), placed)):
        yield placed, False
        return
    placed = _with_ticked_answers(placed)
    boxes = [at for at, (_, word) in enumerate(placed) if word in BOXES]
    boxes_trail = bool(boxes) and not any(word.isalnum() for _, word in placed[boxes[-1] :])
    for start, stop in pairwise(sorted({0, *(at + boxes_trail for at in boxes), len(placed)})):
        part = placed[start:stop]
        # "Yes" stands in for a ticked box, so that "Effusion: [x]" is no blank field.
        filled = [(place, "yes" if word in BOXES else word) for place, word in part]
        yield filled, any(word == EMPTY_BOX for _, word in part)


def _with_ticked_answers(placed: PlacedStems) -> PlacedStems:
    """Replace options such as "[ ] yes [x] no" by a field with the ticked answer, or none."""
    kinds = "".join("b" if word in BOXES else "o" if word in OPTIONS else " " for _, word in placed)
    kept, end = [], 0
    for options in re.finditer("(?:bo){2,}|(?:ob){2,}", kinds):
        kept += placed[end : options.start()]
        own, end = placed[options.start() : options.end()], options.end()
        boxes, answers = (own[::2], own[1::2]) if options[0][0] == "b" else (own[1::2], own[::2])
        ticked = [
            answer for answer, box in zip(answers, boxes, strict=True) if box[1] == TICKED_BOX
        ]
        if kept and kept[-1][1] in (":", "?"):
            kept.pop()
        kept += [(own[0][0], ":"), *(ticked if len(ticked) == 1 else ()), (own[-1][0], ";")]
    return kept + placed[end:]


def _is_hyphen(words: Words, word: int) -> bool:
    """Tell a hyphen in "air-space" from a dash, which may part a field from its value."""
    return (
        words.spellings[word] in HYPHENS
        and 0 < word < len(words) - 1
        and (words.ends[word - 1], words.ends[word]) == (words.starts[word], words.starts[word + 1])
        and (words.spellings[word - 1] + words.spellings[word + 1]).isalnum()
    )


def _cuts_between(claims: list[Claim], stems: Sequence[str]) -> Iterator[int]:
    """Part claims that differ in their assertion, after a joint if there is one."""
    for first, second in pairwise(claims):
        if first.assertion != second.assertion and first.words.stop <= second.words.start:
            between = range(first.words.stop, second.words.start)
            joints = (place + 1 for place in between if stems[place] in JOINTS)
            yield max(joints, default=between.start)
