"""A study of three real models from other hospitals: `python -m benchmarks.vendors DATA OUT`.

The scores are Hua et al.'s, for cardiomegaly on NIH's films. The study judges them on the adults,
and then again with the children as a second cohort. The models are listed worst first.
"""

import subprocess
import sys
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML

import cxrgate
from cxrgate.report.text import markdown_table

FINDING, MAKERS = "cardiomegaly", ("vindr", "chexpert", "padchest")
DETAILS = ["image_id", "patient_id", "age", "sex", "view", "any_finding", FINDING]
# The floor is the templates', and was not chosen on these films.
GATES = {
    "findings": [FINDING],
    "auc_floor": 0.75,
    "waivers": {
        "model_labels": "NIH mined its labels, and published no others",
        "localisation": "there are no boxes",
    },
}


def write_study(films: pd.DataFrame, groups: list[str], folder: Path) -> None:
    for group in groups:
        own = films[films["group"] == group]
        tables = {f"{group}/labels.csv": own[DETAILS].assign(label_source="model")}
        for maker in MAKERS:
            scores = own[["image_id"]].assign(**{FINDING: own[f"trained_on_{maker}"]})
            tables[f"{maker}/{group}.csv"] = scores
        for name, table in tables.items():
            (path := folder / "data/raw" / name).parent.mkdir(parents=True, exist_ok=True)
            table.to_csv(path, index=False)
    cohort = {"role": "external", "reader": "table", "hospital": "nih"}
    models = {
        maker: {"architecture": "scores", "source": f"data/raw/{maker}", "trained_on": [maker]}
        for maker in MAKERS
    }
    params = {"name": "cardiomegaly", "seed": 0, "findings": [FINDING], "phantoms": {}, "split": {}}
    cohorts = {group: cohort | {"source": f"data/raw/{group}"} for group in groups}
    YAML().dump(
        params | {"cohorts": cohorts, "models": models, "gates": GATES}, folder / "params.yaml"
    )


if __name__ == "__main__":
    data, folder = map(Path, sys.argv[1:])
    films = pd.read_csv(data / "predictions/cardiomegaly_four_models.csv.gz")
    subprocess.run(["cxrgate", "init", folder, "--for", "scores"], check=True)
    for groups in (["adults"], ["adults", "children"]):
        write_study(films, groups, folder)
        subprocess.run(["cxrgate", "repro"], cwd=folder, check=True)
    aucs = cxrgate.Study(folder).metrics().query("metric == 'auc'")
    rows = [
        [
            row["cohort"],
            row["model"],
            "{estimate:.3f} ({ci_low:.3f} to {ci_high:.3f})".format(**row),
        ]
        for row in aucs.to_dict("records")
    ]
    print(markdown_table(["Cohort", "Model", "AUC"], rows))
