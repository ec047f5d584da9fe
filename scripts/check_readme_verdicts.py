"""After `make repro`, fail unless the smoke study reached the verdicts that the README shows."""

import re
import sys
from pathlib import Path

import cxrgate

ROOT = Path(__file__).parents[1]
ROW = re.compile(r"^\| (\w+) \| (pass|fail|insufficient evidence) \|", re.MULTILINE)

if __name__ == "__main__":
    study = cxrgate.Study(ROOT)
    shown = dict(ROW.findall((ROOT / "README.md").read_text(encoding="utf-8")))
    reached = {model: str(study.verdict(model).verdict) for model in study.config.model_names}
    if reached != shown:
        sys.exit(f"The README shows {shown}, and the study reached {reached}.")
    champion = study.registry.status().champion
    if champion is None or shown[champion.model] != "pass":
        sys.exit(f"The README shows {shown}, and the champion is {champion}.")
    print(f"The study reached the README's verdicts: {reached}.")
