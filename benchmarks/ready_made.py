"""Export a trained classifier to ONNX, bring it back, and feed it wrongly on purpose.

Give a scratch copy of a study whose model `chexnet` has been trained. Its params.yaml gains the
exported model, and the stages after training are run:

    python benchmarks/ready_made.py COPY
"""

import sys
from importlib import import_module

import numpy as np
import torch
from ruamel.yaml import YAML

import cxrgate
from cxrgate.data.sheets import write_sheet
from cxrgate.models.imported.onnx_file import OnnxArchitecture
from cxrgate.models.imported.preprocessing import (
    CONSTANT,
    MOST_FILMS,
    NARROW,
    check_expected,
    spread_of,
)
from cxrgate.models.model import run_model
from cxrgate.study.loading import load_development, load_films
from cxrgate.study.stages import STAGES

EXPECTED_FILMS = 3
FAULTS = {
    "none": {},
    "0 to 1 for 0 to 255": {"range": [0, 1]},
    "-1 to 1 for 0 to 255": {"range": [-1, 1]},
    "-1024 to 1024 for 0 to 255": {"range": [-1024, 1024]},
    "standardised twice": {"range": [0, 1], "mean": [0.449], "std": [0.226]},
    "16-bit values": {"range": [0, 65535]},
    "inverted": {"invert": True},
    "cropped to 7/8": {"resize": 8 / 7},
}


class Logits(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, films):
        return self.network(films)[0]


def run_stages(folder, first, last):
    study, names = cxrgate.Study(folder), [stage.name for stage in STAGES]
    for stage in STAGES[names.index(first) : names.index(last) + 1]:
        for entry in getattr(study.config, stage.each) if stage.each else [None]:
            if entry != "chexnet" or stage.name not in ("tune", "train"):
                import_module(stage.module).run(study, *filter(None, [entry]))


def export(study):
    model = study.model("chexnet")
    torch.onnx.export(
        Logits(model.network).eval(),
        torch.zeros(1, 1, model.size, model.size),
        study.folder / "chexnet.onnx",
        input_names=["films"],
        dynamic_axes={"films": {0: "batch"}},
        dynamo=False,
    )
    entry = {
        "architecture": "onnx",
        "source": "chexnet.onnx",
        "preprocessing": {"size": model.size, "range": [0, 255]},
        "outputs": list(model.findings),
        "activation": "sigmoid",
        "trained_on": study.config.internal_cohorts,
    }
    params = YAML(typ="safe").load(study.paths.params)
    params["models"] = {"chexnet": params["models"]["chexnet"], "exported": entry}
    YAML().dump(params, study.paths.params)
    return entry


def compare(study):
    for cohort in study.config.test_cohorts:
        ours, back = (study.predictions(one, cohort).scores for one in study.config.models)
        both = ours.merge(back, on=["image_id", "finding"])
        gap = (both["score_x"] - both["score_y"]).abs().max()
        print(f"{cohort}: {len(both):,} of {len(ours):,} scores, largest difference {gap:.1e}")
    for model in study.config.models:
        verdict = study.verdict(model)
        print(f"\n{model}: {verdict.verdict}")
        print(verdict.to_frame()[["gate", "cohort", "outcome", "estimate"]].to_string())


def feed_wrongly(study, entry):
    validation = load_development(study).in_splits("validation")
    rows = np.argsort(validation.images["sha256"].to_numpy())[:MOST_FILMS]
    few = {str(path): path for path in np.array(validation.film_paths())[rows[:EXPECTED_FILMS]]}
    scores = cxrgate.predict(study.model("chexnet"), few).scores
    wide = scores.pivot(index="image_id", columns="finding", values="score").rename_axis("path")
    write_sheet(wide.reset_index(), expected := study.folder / "expected.csv")

    print("\nFault | Spread | Without expected scores | With them")
    for fault, settings in FAULTS.items():
        given = entry["preprocessing"] | settings
        given["resize"] = round(given["size"] * given.get("resize", 1))
        model = OnnxArchitecture(**entry | {"preprocessing": given}).open(study.folder)
        pixels = load_films(study, validation, model.size).pixels(rows)
        spread = spread_of(run_model(model, pixels).scores)
        alone = "stopped" if spread < CONSTANT else "warned" if spread < NARROW else "passed"
        try:
            told = check_expected(model, expected, 0.02) and "passed"
        except cxrgate.InputError as error:
            told = "stopped, with the remedy" if "They all match" in str(error) else "stopped"
        print(f"{fault} | {spread:.2f} | {alone} | {told}")


def main(folder):
    run_stages(folder, "configure", "seal")
    entry = export(cxrgate.Study(folder))
    run_stages(folder, "preflight", "preflight")
    run_stages(folder, "tune", "promote")
    compare(study := cxrgate.Study(folder))
    feed_wrongly(study, entry)


if __name__ == "__main__":
    main(sys.argv[1])
