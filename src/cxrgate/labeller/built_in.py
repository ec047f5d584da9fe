"""The labeller that needs no training, no torch and no download."""

from collections.abc import Sequence
from pathlib import Path

from cxrgate.config.cohorts import HedgePolicy, lexicon_files
from cxrgate.labeller.labelling import LabellerTraits, Statement
from cxrgate.labeller.rules.lexicon import Lexicon
from cxrgate.labeller.rules.reader import RuleReader
from cxrgate.labeller.text.words import Words

NOTICE = "Built-in rules for English gave these labels. Check a sample with `cxrgate review`."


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
