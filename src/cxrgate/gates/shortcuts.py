"""The gate on what the model still makes of films whose evidence is hidden."""

from collections.abc import Iterator

from cxrgate.audit.figures import LESION_ERASED, PERIPHERY, auc_of
from cxrgate.config.policy import Policy
from cxrgate.config.study import INTERNAL
from cxrgate.gates.bounds import MODEL_LABELLED, CheckBuilder
from cxrgate.gates.evidence import ModelEvidence
from cxrgate.gates.verdict import SHORTCUTS, Check, Outcome

FIGURES = {LESION_ERASED: "AUC with lesions erased", PERIPHERY: "AUC from the periphery"}


def shortcuts(evidence: ModelEvidence, policy: Policy, ceiling: float) -> Iterator[Check]:
    """A finding without boxes cannot be erased, and is judged on the periphery alone."""
    for finding in policy.findings:
        probed = evidence.probed.get(finding, {})
        if not probed:
            reason = "there is no audit of it on an internal test set"
            outcome = Outcome.INSUFFICIENT
            yield Check(
                gate=SHORTCUTS, finding=finding, cohort=None, outcome=outcome, reason=reason
            )
        is_noisy = evidence.internal and evidence.internal.is_model_labelled(finding)
        for probe, cases in probed.items():
            line = CheckBuilder(SHORTCUTS, finding, INTERNAL, cases.labelled, policy)
            if is_noisy and not policy.accept_model_labels:
                # Noisy labels pull an AUC towards 0.5, which here is the passing side.
                yield line.unanswered(MODEL_LABELLED)
            else:
                yield line.below(ceiling, FIGURES[probe], auc_of(cases))
            if LESION_ERASED not in probed and cases.localisable.labels.any():
                yield line.unanswered("erasure needs negatives with no box of any finding")
