"""Run the smoke study on five seeds, and its variants: `python -m benchmarks.smoke_seeds`.

The films are synthetic. Each model goes through the study's own stages, and is judged as one of
two candidates, as in the study. The variants are not tuned. Whatever is finished stays in .cache,
and is not done again.
"""

import sys
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from cxrgate import Study
from cxrgate.data.settings import read_settings
from cxrgate.data.tables import INTERNAL
from cxrgate.gates.checks import Outcome
from cxrgate.gates.evidence import candidate_auc
from cxrgate.gates.judge import judge
from cxrgate.gates.looks import Look
from cxrgate.study.evidence import load_evidence
from cxrgate.study.stages import STAGES

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".cache/smoke_seeds"
SEEDS = (1, 2, 3, 4, 5)
FINDING = "pneumonia"
# No verdict depends on these stages.
UNUSED = ("configure", "preflight", "audit_data")
# Each has its study's model, the changes to its recipe, and whether the marker goes with disease.
VARIANTS: dict[str, tuple[str, dict[str, Any], bool]] = {
    "chexnet": ("chexnet", {"precision": "fp32"}, True),
    "chexdet": ("chexdet", {"precision": "fp32"}, True),
    "chexnet_bf16": ("chexnet", {"precision": "bf16"}, True),
    "chexdet_bf16": ("chexdet", {"precision": "bf16"}, True),
    "chexnet_repaired": ("chexnet", {"precision": "fp32", "repair": {"nuisances": True}}, True),
    "chexnet_unmarked": ("chexnet", {"precision": "fp32"}, False),
}


def study_of(seed: int, *, marked: bool) -> Study:
    params = read_settings(ROOT / "params.yaml") | {"seed": seed}
    written, params["models"] = params["models"], {}
    for name, (model, changes, has_marker) in VARIANTS.items():
        if has_marker == marked:
            params["models"][name] = deepcopy(written[model])
            params["models"][name]["recipe"] |= changes
            if name != model:
                del params["models"][name]["tuning"]
    if not marked:
        params["phantoms"]["hospital_a"]["marker_correlation"] = 0
    (folder := CACHE / f"{seed}-{'marked' if marked else 'unmarked'}").mkdir(
        parents=True, exist_ok=True
    )
    YAML().dump(params, folder / "params.yaml")
    return Study(folder)


def steps(study: Study, model: str, last: str) -> Iterator[tuple[str, list[str]]]:
    for stage in STAGES:
        if stage.name in UNUSED:
            continue
        if stage.each == "models":
            yield stage.module, [model]
        elif stage.each:
            yield from ((stage.module, [name]) for name in getattr(study.config, stage.each))
        else:
            yield stage.module, []
        if stage.name == last:
            return


def run(seed: int, variant: str, last: str = "audit") -> Study:
    study = study_of(seed, marked=VARIANTS[variant][2])
    for module, names in steps(study, variant, last):
        if not (done := study.folder / "-".join(["done", module, *names])).exists():
            import_module(module).run(study, *names)
            done.touch()
    return study


def row(seed: int, variant: str) -> str:
    study = run(seed, variant)
    evidence = replace(load_evidence(study, variant), look=Look(candidates=2))
    verdict = judge(evidence, study.config.gates, subject={})
    audit = study.audit(variant)
    share = audit[(audit["finding"] == FINDING) & (audit["metric"] == "transplant_share")].iloc[0]
    unmet = dict.fromkeys(
        f"{check.gate} ({check.outcome})"
        for check in verdict.checks
        if check.outcome != Outcome.PASS
    )
    cohorts = {INTERNAL: evidence.internal, **evidence.external}
    aucs = [f"{candidate_auc(one.cases[FINDING]).value:.3f}" for one in cohorts.values()]
    interval = f"{share.estimate:.2f} [{share.ci_low:.2f}, {share.ci_high:.2f}]"
    return " | ".join([variant, str(seed), *aucs, interval, verdict.verdict, ", ".join(unmet)])


if __name__ == "__main__":
    print(
        f"Model | Seed | AUC for {FINDING}: at home | away | Transplant's share | Verdict | Unmet"
    )
    for name in sys.argv[1:] or VARIANTS:
        for number in SEEDS:
            print(row(number, name), flush=True)
