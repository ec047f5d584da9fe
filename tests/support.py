"""Builders that several test modules share."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from ruamel.yaml import YAML
from typer.testing import CliRunner

from cxrgate.cli import app
from cxrgate.cohorts.ingest import ingest
from cxrgate.config.cohorts import CohortConfig
from cxrgate.config.models import ModelConfig
from cxrgate.evaluation.cases import Casebook
from cxrgate.evaluation.evidence import HeldOut, gather_evidence
from cxrgate.evaluation.metrics import Protocol
from cxrgate.tables import BOXES, DETECTIONS, SCORES, TRUTH, Cohort, Predictions, conform

ROOT = Path(__file__).parents[1]
FINDINGS = ["cardiomegaly", "effusion", "nodule", "pneumonia"]


def cxrgate(*arguments):
    """Run a command in this process, and return what it printed. Errors are raised."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read_params(folder=ROOT):
    return YAML(typ="safe").load(folder / "params.yaml")


def write_params(folder, params):
    YAML().dump(params, folder / "params.yaml")


def write_picture(path, *, width=40, height=30):
    """Write noise that differs from path to path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list(path.name.encode()))
    Image.fromarray(random.integers(256, size=(height, width), dtype=np.uint8)).save(path)


def ingest_table(source, reader="table", **options):
    config = CohortConfig(reader=reader, source=source, role="internal", **options)
    return ingest(config, FINDINGS)


def tiny_model(architecture, **recipe):
    return ModelConfig(
        architecture=architecture,
        backbone="test_resnet",
        pretrained=False,
        size=64,
        pyramid_channels=16,
        pyramid_layers=1,
        proposals=16,
        sampled_regions=16,
        head_width=64,
        recipe={"epochs": 1, "batch_size": 8, "validations": 2, "precision": "fp32"} | recipe,
    )


def fixed_cohort(*, auc, positives=300, negatives=300, found=1.0, films_each=1, boxed=True):
    """Make one finding's truth and predictions, with no randomness.

    The AUC is close to `auc`, and a share `found` of the lesions is marked.
    """
    from scipy.special import ndtri

    def quantiles(count):
        return ndtri((np.arange(count) + 0.5) / count)

    shift = min(np.sqrt(2) * ndtri(auc), 100)
    people = pd.DataFrame(
        {
            "patient_id": [f"p{number}" for number in range(positives + negatives)],
            "label": [1] * positives + [0] * negatives,
            "score": np.append(quantiles(positives) + shift, quantiles(negatives)),
            "marked": np.arange(positives + negatives) < found * positives,
        }
    )
    rows = people.loc[people.index.repeat(films_each)].reset_index(drop=True)
    rows = rows.assign(image_id="i" + rows.index.astype(str), finding="mass")
    rows = rows.assign(x_min=0, y_min=0, x_max=10, y_max=10)
    lesions = rows[(rows["label"] == 1) & boxed]
    return (
        Cohort(rows[["image_id", "patient_id"]], conform(rows, TRUTH), conform(lesions, BOXES)),
        Predictions(conform(rows, SCORES), conform(rows[rows["marked"]], DETECTIONS)),
    )


def metrics_of(**cohorts):
    """Evaluate `fixed_cohort`s, by name."""
    held_out = [
        HeldOut(name, [Casebook(cohort, {"model": predictions}).cases("mass")])
        for name, (cohort, predictions) in cohorts.items()
    ]
    return gather_evidence(held_out, Protocol()).metrics
