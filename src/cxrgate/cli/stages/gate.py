"""The stage from evidence to verdicts, as far as they don't depend on the registry."""

from cxrgate import layout
from cxrgate.cli.stages.context import load_study
from cxrgate.cli.stages.evidence import current_subject, load_evidence


def gate() -> None:
    """Judge every model against the policy. A refusal is a result, and exits 0."""
    from cxrgate.gates.judge import judge, judge_against_baselines

    study = load_study()
    for model in study.models:
        subject, evidence = current_subject(study, model), load_evidence(study, model)
        verdict = judge(evidence, study.gates, subject=subject)
        verdict = judge_against_baselines(verdict, evidence, if_none="it is applied at promotion")
        verdict.save(layout.GATES / f"{model}.json")
