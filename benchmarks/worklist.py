"""How many listed labels radiologists overturn: `python -m benchmarks.worklist DATA`.

The scores are John Zech's DenseNet-121's, and the labels are NIH's, mined from reports. The
radiologists' labels are those of Majkowska et al. (2020). DATA holds predictions/ and labels/.
"""

import sys
from pathlib import Path

import pandas as pd

from cxrgate.data.given_tables import GivenTables
from cxrgate.data.inputs import Layout
from cxrgate.report.text import markdown_table
from cxrgate.sampling.worklist import BY_LOT, DISPUTED, worklist

FINDINGS = {"pneumothorax": "Pneumothorax", "nodule_or_mass": "Nodule or mass"}

if __name__ == "__main__":
    data = Path(sys.argv[1])
    parts = sorted(data.glob("labels/nih_google/four_findings_*.csv"))
    read = pd.concat(map(pd.read_csv, parts)).set_index("Image Index")
    truth, scores = (
        pd.read_csv(data / f"predictions/chexnet_{name}.csv.gz") for name in ("truth", "preds")
    )
    truth, scores = (one[one["Image Index"].isin(read.index)] for one in (truth, scores))
    joined, _ = GivenTables.of(truth, {"model": scores}).read("nih", list(FINDINGS), Layout())
    rows = []
    for cases in joined.labelled:
        reread = read[FINDINGS[cases.finding]] == "YES"
        listed = worklist(joined, "model", [cases.finding])
        wrong = (listed["label"] != listed["image_id"].map(reread)).groupby(listed["chosen"]).mean()
        films = joined.images["image_id"].iloc[cases.labelled.rows]
        overall = (films.map(reread) != cases.labelled.labels).mean()
        shares = wrong[DISPUTED], wrong[BY_LOT], overall
        rows.append([cases.finding, f"{len(films):,}", *(f"{share:.0%}" for share in shares)])
    print(markdown_table(["Finding", "Films", "Disputed", "By lot", "All films"], rows))
