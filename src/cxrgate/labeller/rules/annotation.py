"""Annotate reports by rule, for a network to learn from before it sees a person's labels."""

from cxrgate.config.label_sets import HEDGE
from cxrgate.labeller.corpus import Report, Span
from cxrgate.labeller.rules.reader import RuleReader


def annotated_by_rule(report: Report, rules: RuleReader) -> Report:
    """A finding that is only hedged is unknown, as is any label that the lexicon lacks."""
    reading = rules.read(report.words)
    stated, hedged = reading.findings("present"), reading.findings("uncertain")
    spans = []
    for segment in reading.segments:
        claims = reading.claims_in(segment)
        own = {claim.finding for claim in claims if claim.assertion in ("present", "uncertain")}
        if any(claim.assertion == "uncertain" for claim in claims):
            own.add(HEDGE)
        start, end = report.words.extent(segment)
        spans.append(Span(start=start, end=end, labels=sorted(own)))
    known = [name for name in rules.lexicon.findings if name not in hedged - stated]
    labels = {name: name in stated for name in known} | ({HEDGE: True} if hedged else {})
    return Report(text=report.text, labels=labels, spans=spans)
