"""The gate on what the model still makes of internal films whose evidence is hidden."""

from collections.abc import Iterator

from cxrgate.audit.figures import LESION_ERASED, PERIPHERY, auc_of
from cxrgate.config.section import Share
from cxrgate.gates.bounds import MODEL_LABELLED, CheckBuilder
from cxrgate.gates.checks import Check
from cxrgate.gates.evidence import ModelEvidence
from cxrgate.gates.gate import Gate
from cxrgate.io.tables import INTERNAL

FIGURES = {LESION_ERASED: "AUC with lesions erased", PERIPHERY: "AUC from the periphery"}


class Shortcuts(Gate):
    name = "shortcuts"
    question = "Does it stop seeing disease when the lesion is hidden?"
    limits = ("shortcut_auc_ceiling",)

    shortcut_auc_ceiling: Share | None = None

    def checks(self, evidence: ModelEvidence) -> Iterator[Check]:
        """A finding without boxes cannot be erased, and is judged on the periphery alone."""
        for finding in self.findings:
            probed = evidence.probed.get(finding, {})
            if not probed:
                reason = "there is no audit of it on an internal test set"
                yield Check.thin(self.name, finding, reason)
            is_noisy = evidence.internal and evidence.internal.is_model_labelled(finding)
            for probe, cases in probed.items():
                builder = CheckBuilder(
                    self.name, finding, INTERNAL, cases.labelled, self, evidence.look
                )
                if is_noisy and not self.accept_model_labels:
                    # Noisy labels pull an AUC towards 0.5, which here is the passing side.
                    yield builder.unanswered(MODEL_LABELLED)
                elif self.shortcut_auc_ceiling is not None:
                    yield builder.below(self.shortcut_auc_ceiling, FIGURES[probe], auc_of(cases))
                if LESION_ERASED not in probed and cases.localisable.labels.any():
                    yield builder.unanswered("erasure needs negatives with no box of any finding")
