"""Judge every model as far as that needs no registry. A refusal is a result, and exits 0."""

from cxrgate.gates.gate import History
from cxrgate.gates.verdict import Look
from cxrgate.study.api import Study
from cxrgate.study.evidence import load_test_sets
from cxrgate.study.freshness import current_subject
from cxrgate.study.loading import load_manifest


def run(study: Study) -> None:
    # Only the ledger knows of earlier looks, so promotion may yet tighten the bounds.
    look = Look(candidates=len(study.config.model_names))
    test_sets = load_test_sets(study, study.config.model_names)
    for model in study.config.model_names:
        card, subject = load_manifest(study, model).card(model), current_subject(study, model)
        verdict = study.config.gates.judge(test_sets, card, History(look), subject=subject)
        verdict.save(study.paths.gates / f"{model}.json")
