#!/usr/bin/env bash
# Run each command of the skinny install on synthetic tables, which it writes in the working folder.
set -euo pipefail

python - <<'PYTHON'
import numpy as np
import pandas as pd

random = np.random.default_rng(0)
for name in ("reference", "recent"):
    films = pd.DataFrame({"image_id": [f"{name}-{row}" for row in range(400)]})
    films["patient_id"] = "of-" + films["image_id"]
    ill = np.arange(len(films)) % 2
    films.assign(effusion=ill).to_excel(f"{name}_truth.xlsx", index=False)
    films["effusion"] = 1 / (1 + np.exp(1.5 - 3 * ill - random.normal(size=len(films))))
    films.to_csv(f"{name}.csv", index=False)
days = pd.to_timedelta(np.linspace(21, 0, len(films)), unit="D")
films.assign(time=(pd.Timestamp.now() - days).floor("s")).to_csv("recent.csv", index=False)
PYTHON
printf 'findings: [effusion]\nauc_floor: 0.75\n' >policy.yaml
printf 'image_id,text\na,Small left effusion.\nb,The lungs are clear.\n' >reports.csv

cxrgate check --policy policy.yaml --truth reference_truth.xlsx --scores candidate=reference.csv \
  --out checked
test -s checked/dossier.html
cxrgate evaluate --truth reference_truth.xlsx --scores vendor=reference.csv --out evaluated
grep --quiet '^test,.*auc' evaluated/metrics.csv
cxrgate plan --auc 0.9 --floor 0.8
cxrgate monitor recent.csv --reference reference.csv --finding effusion --out watched
cxrgate label reports.csv --out labels.csv
grep --quiet '^a,effusion,1' labels.csv
(cxrgate ingest reports.csv --format table --out cohort 2>&1 || true) | grep '^Error: This needs the full'
