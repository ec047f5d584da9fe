"""The gate on a model's earlier refusals, which only a study's ledger knows of."""

from collections.abc import Iterator

from cxrgate.gates.gate import Evidence, Gate
from cxrgate.gates.verdict import Check


class TrackRecord(Gate):
    name = "track_record"
    question = "Was an earlier refusal answered, and not got round?"
    remedy = "A pass on the terms that it was refused on, or a reason for changing them."
    caps_films_per_patient = False
    is_expected = False

    def checks(self, evidence: Evidence) -> Iterator[Check]:
        for doubt in evidence.history.doubts:
            yield self.lacking(None, doubt)
