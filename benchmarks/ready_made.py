"""Export a trained classifier to ONNX, bring it back, and feed it wrongly on purpose.

    python benchmarks/ready_made.py STUDY

The study's model `chexnet` must have its bundle. Nothing is written to the study's folder.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import cxrgate
from cxrgate.models.imported.onnx_file import OnnxArchitecture
from cxrgate.models.imported.preprocessing import (
    CONSTANT,
    MOST_FILMS,
    NARROW,
    check_expected,
    spread_of,
)
from cxrgate.study.loading import load_development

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
        return self.network(self.network.clean(films))[0]


def export(model, path):
    """Write the ONNX file, and return its entry for params.yaml."""
    torch.onnx.export(
        Logits(model.network).eval(),
        torch.zeros(1, 1, model.size, model.size),
        path,
        input_names=["films"],
        dynamic_axes={"films": {0: "batch"}},
        dynamo=False,
    )
    return {
        "architecture": "onnx",
        "source": path,
        "preprocessing": {"size": model.size, "range": [0, 255]},
        "outputs": list(model.findings),
        "activation": "sigmoid",
    }


def opened(entry, **changes):
    preprocessing = entry["preprocessing"] | changes
    preprocessing["resize"] = round(preprocessing["size"] * preprocessing.get("resize", 1))
    return OnnxArchitecture(**entry | {"preprocessing": preprocessing}).open(entry["source"].parent)


def wide_scores(model, paths):
    scores = cxrgate.predict(model, {str(path): path for path in paths}).scores
    return scores.pivot(index="image_id", columns="finding", values="score").rename_axis("path")


def compare(study, exported):
    for cohort in study.config.test_cohorts:
        back = cxrgate.predict(exported, study.cohort(cohort)).scores
        both = study.predictions("chexnet", cohort).scores.merge(back, on=["image_id", "finding"])
        gap = (both["score_x"] - both["score_y"]).abs().max()
        print(f"{cohort}: {len(both):,} scores, largest difference {gap:.1e}")


def feed_wrongly(study, entry, expected):
    validation = load_development(study).in_splits("validation")
    rows = np.argsort(validation.images["sha256"].to_numpy())[:MOST_FILMS]
    paths = np.array(validation.film_paths())[rows]
    wide_scores(study.model("chexnet"), paths[:EXPECTED_FILMS]).to_csv(expected)

    print("\nFault | Spread | Without expected scores | With them")
    for fault, changes in FAULTS.items():
        model = opened(entry, **changes)
        spread = spread_of(wide_scores(model, paths).to_numpy())
        alone = "stopped" if spread < CONSTANT else "warned" if spread < NARROW else "passed"
        try:
            told = check_expected(model, expected, 0.02) and "passed"
        except cxrgate.InputError as error:
            told = "stopped, with the remedy" if "They all match" in str(error) else "stopped"
        print(f"{fault} | {spread:.2f} | {alone} | {told}")


def main(folder):
    study = cxrgate.Study(folder)
    with TemporaryDirectory() as scratch:
        entry = export(study.model("chexnet"), Path(scratch, "chexnet.onnx"))
        compare(study, opened(entry))
        feed_wrongly(study, entry, Path(scratch, "expected.csv"))


if __name__ == "__main__":
    main(sys.argv[1])
