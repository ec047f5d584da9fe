"""The dossier's tables on where a study's films and labels came from."""

from collections.abc import Sequence
from dataclasses import dataclass

from cxrgate.data.counts import Flow, IngestCounts
from cxrgate.labeller.review import FindingAccuracy, LabelAccuracy
from cxrgate.pages import in_words
from cxrgate.report.dossier.parts import Cell, Table, counts

USES = {
    "train": "fits the weights",
    "validation": "chooses among settings",
    "test": "only measures",
}


@dataclass(frozen=True, kw_only=True)
class CohortOrigin:
    name: str
    role: str
    counts: IngestCounts
    is_mined: bool = False
    model_labelled: Sequence[str] = ()
    accuracy: LabelAccuracy | None = None

    def accuracy_table(self) -> Table:
        checked = self.accuracy.findings if self.accuracy else {}
        unchecked = FindingAccuracy(read=0, positives=0, reason="not checked")
        rows = []
        for finding in self.model_labelled:
            own = checked.get(finding, unchecked)
            shares = [Cell(str(share or "")) for share in (own.precision, own.recall)]
            name = Cell(in_words(finding), own.reason)
            rows.append([name, *counts(own.read, own.positives), *shares])
        caption = "The model's labels, against a person's reading of the same reports."
        return Table(caption, ["Finding", "Reports read", "Positive", "Precision", "Recall"], rows)

    def table(self) -> Table:
        rows = [
            [Cell(in_words(finding)), *counts(n.positive, n.negative, n.unknown, n.boxes)]
            for finding, n in self.counts.kept.findings.items()
        ]
        caption = "Films by label. One whose label is unknown counts for nothing, either way."
        return Table(caption, ["Finding", "Positive", "Negative", "Unknown", "Boxes"], rows)


def splits_of(flow: Flow) -> Table:
    rows = [
        [Cell(split, USES[split]), *counts(own.films, own.patients, flow.removed[split])]
        for split, own in flow.splits.items()
    ]
    caption = "A film is removed if it, or its patient, is also in a later split."
    return Table(caption, ["Split", "Films", "Patients", "Removed"], rows)
