"""Run the smoke study on five seeds, and its variants: `python -m benchmarks.smoke_seeds`.

The films are synthetic. Each run is a whole study in .cache/smoke_seeds, so DVC repeats no finished
work. Only the float32 runs are tuned. Name variants on the command line to run just those.
"""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

import cxrgate

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".cache/smoke_seeds"
SEEDS = (1, 2, 3, 4, 5)
FINDING = "pneumonia"


@dataclass(frozen=True)
class Variant:
    models: tuple[str, ...]
    recipe: dict[str, Any]
    is_tuned: bool = False
    marker_goes_with_disease: bool = True


VARIANTS = {
    "float32": Variant(("chexnet", "chexdet"), {"precision": "fp32"}, is_tuned=True),
    "bfloat16": Variant(("chexnet", "chexdet"), {"precision": "bf16"}),
    "repaired": Variant(("chexnet",), {"precision": "fp32", "repair": {"nuisances": True}}),
    "unmarked": Variant(("chexnet",), {"precision": "fp32"}, marker_goes_with_disease=False),
}


def run(name: str, seed: int) -> cxrgate.Study:
    variant, folder = VARIANTS[name], CACHE / f"{name}-{seed}"
    params = YAML(typ="safe").load(ROOT / "params.yaml") | {"seed": seed}
    params["models"] = {model: params["models"][model] for model in variant.models}
    for entry in params["models"].values():
        entry["recipe"] |= variant.recipe
        if not variant.is_tuned:
            del entry["tuning"]
    if not variant.marker_goes_with_disease:
        params["phantoms"]["hospital_a"]["marker_correlation"] = 0
    if not folder.exists():
        subprocess.run(["cxrgate", "init", folder], stdout=sys.stderr, check=True)
    YAML().dump(params, folder / "params.yaml")
    subprocess.run(["dvc", "repro"], cwd=folder, stdout=sys.stderr, check=True)
    return cxrgate.Study(folder)


def rows(name: str, seed: int) -> Iterator[list[str]]:
    study = run(name, seed)
    aucs = study.metrics().set_index(["model", "cohort", "finding", "metric"])["estimate"]
    for model in VARIANTS[name].models:
        audit = study.audit(model).query("finding == @FINDING and metric == 'transplant_share'")
        share, verdict = audit.iloc[0], study.verdict(model)
        unmet = verdict.to_frame().query("outcome not in ('pass', 'not applied')")
        yield [
            *(name, model, str(seed)),
            *(f"{aucs[model, site, FINDING, 'auc']:.3f}" for site in ("internal", "hospital_b")),
            f"{share.estimate:.2f} [{share.ci_low:.2f}, {share.ci_high:.2f}]",
            verdict.verdict,
            ", ".join(dict.fromkeys(unmet["gate"] + " (" + unmet["outcome"] + ")")),
        ]


if __name__ == "__main__":
    print(f"Variant | Model | Seed | AUC for {FINDING} at home | Away | Share | Verdict | Unmet")
    for wanted in sys.argv[1:] or VARIANTS:
        for number in SEEDS:
            for row in rows(wanted, number):
                print(" | ".join(row), flush=True)
