"""Judge every model as far as that needs no registry. A refusal is a result, and exits 0."""

from dataclasses import replace

from cxrgate.gates.judge import judge
from cxrgate.gates.looks import Look
from cxrgate.study.api import Study
from cxrgate.study.evidence import load_evidence
from cxrgate.study.freshness import current_subject


def run(study: Study) -> None:
    # Only the ledger knows of earlier looks, so promotion may yet tighten the bounds.
    look = Look(candidates=len(study.config.model_names))
    for model in study.config.model_names:
        subject = current_subject(study, model)
        evidence = replace(
            load_evidence(study, model), if_no_baseline="it is applied at promotion", look=look
        )
        verdict = judge(evidence, study.config.gates, subject=subject)
        verdict.save(study.paths.gates / f"{model}.json")
