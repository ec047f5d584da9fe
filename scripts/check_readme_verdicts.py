"""After `make repro`, fail unless the smoke study reached the verdicts that the README shows."""

import re
import sys
from pathlib import Path

import cxrgate

ROOT = Path(__file__).parents[1]
ROW = re.compile(r"^\| (\w+) \| (pass|fail|insufficient evidence) \| (\w+)", re.MULTILINE)

if __name__ == "__main__":
    study = cxrgate.Study(ROOT)
    rows = ROW.findall((ROOT / "README.md").read_text(encoding="utf-8"))
    shown = {model: verdict for model, verdict, _ in rows}
    reached = {model: str(study.verdict(model).verdict) for model in study.config.model_names}
    if reached != shown:
        sys.exit(f"The README shows {shown}, and the study reached {reached}.")
    for model, verdict, gate in rows:
        checks = study.verdict(model).checks
        unmet = {check.gate for check in checks if check.outcome == verdict}
        if verdict != "pass" and gate not in unmet:
            sys.exit(f"The README says that {gate} refuses {model}, and only {sorted(unmet)} did.")
    champion = study.registry.status().champion
    if champion is None or shown[champion.model] != "pass":
        sys.exit(f"The README shows {shown}, and the champion is {champion}.")
    print(f"The study reached the README's verdicts: {reached}.")
