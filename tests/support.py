"""Builders that several test modules share."""

import socket
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from pydicom import Dataset, uid
from ruamel.yaml import YAML
from typer.testing import CliRunner

from cxrgate.cli import app
from cxrgate.data.cohort import Cohort
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import BOXES, DETECTIONS, SCORES, TRUTH, conform
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.ingest import read_cohort
from cxrgate.datasets.phantoms import write_hospital
from cxrgate.datasets.pixels import ImageDataset, PixelStore
from cxrgate.datasets.reader import parse_cohort
from cxrgate.datasets.settings import PhantomConfig, SplitConfig
from cxrgate.datasets.split import pool, split_of_each
from cxrgate.models.config import ModelConfig

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/cxrgate"
DETECTORS = ["chexdet on detectron2", "chexdet on torchvision"]
KINDS = ["chexnet", *DETECTORS]
CPU = torch.device("cpu")
FINDINGS = ["cardiomegaly", "effusion", "nodule", "pneumonia"]


def cxrgate(*arguments, exits=0):
    """Run a command in this process, and return what it printed. Errors are raised."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result.output


def read_params(folder=ROOT):
    return YAML(typ="safe").load(folder / "params.yaml")


def write_params(folder, params):
    YAML().dump(params, folder / "params.yaml")


def write_picture(path, *, width=40, height=30):
    """Write noise that differs from path to path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list(path.as_posix()[-40:].encode()))
    Image.fromarray(random.integers(256, size=(height, width), dtype=np.uint8)).save(path)


def write_dicom(path, stored=None, photometric="MONOCHROME2", bits=12, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    if stored is None:
        stored = np.random.default_rng(list(path.name.encode())).integers(4096, size=(30, 40))
    kind = "int16" if stored.min() < 0 else "uint16" if bits > 8 else "uint8"
    film = Dataset()
    film.SOPClassUID = uid.ComputedRadiographyImageStorage
    film.set_pixel_data(np.rint(stored).astype(kind), photometric, bits)
    film.update(tags)
    film.save_as(path, enforce_file_format=True)
    return path


def ingest_from(source, reader="table", findings=FINDINGS, **options):
    config = parse_cohort(
        {"reader": reader, "source": source, "role": "internal"} | options, origin="test"
    )
    return read_cohort(config, findings, store_of(source))


def store_of(source):
    """Open the pixel cache that `ingest_from` fills."""
    return PixelStore(source / ".store")


def write_phantoms(folder, *, patients, marker_correlation=0):
    config = PhantomConfig(
        patients=patients, scanner="digital", marker_correlation=marker_correlation
    )
    write_hospital(folder, "h", config, seed=0)
    return folder


def films_of(hospital, *, validation=0.3, test=0.05):
    """Split a phantom export, and pack it at 64 px."""
    ingested = ingest_from(hospital, boxes={"sheet": "boxes.csv"})
    images = ingested.images
    images["split"] = split_of_each("h", images, SplitConfig(validation=validation, test=test))
    return ImageDataset.packed(pool({"h": ingested}), store_of(hospital), 64)


def labels_of(cohort, finding):
    """List a finding's labels, with -1 for unknown."""
    return cohort.truth.loc[cohort.truth["finding"] == finding, "label"].fillna(-1).tolist()


def reasons_of(ingested):
    return dict(zip(ingested.rejected["path"], ingested.rejected["reason"], strict=True))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def tiny_model(kind, **recipe):
    """`kind` is an architecture, or one of KINDS."""
    architecture, _, engine = kind.partition(" on ")
    sizes = {"pyramid_channels": 16, "pyramid_layers": 1, "head_width": 64}
    heads = {"engine": engine or "detectron2", "proposals": 16, "sampled_regions": 16}
    return ModelConfig(
        architecture=architecture,
        backbone="test_resnet",
        pretrained=False,
        size=64,
        recipe={"epochs": 1, "batch_size": 8, "validations": 2, "precision": "fp32"} | recipe,
        **(sizes | heads if architecture == "chexdet" else {}),
    )


def changed_model(model, **settings):
    return ModelConfig.parse(model.model_dump() | settings, origin="m")


def fixed_cohort(
    *, auc, positives=300, negatives=300, found=1.0, films_each=1, boxed=True, places=23
):
    """Make one finding's truth and predictions, with no randomness.

    The AUC is close to `auc`, and a share `found` of the lesions is marked. With as many negatives
    as positives, the scores are true probabilities.
    """
    from scipy.special import expit, ndtri

    def quantiles(count):
        return ndtri((np.arange(count) + 0.5) / count)

    shift = min(np.sqrt(2) * ndtri(auc), 7)
    people = pd.DataFrame(
        {
            "patient_id": [f"p{number}" for number in range(positives + negatives)],
            "label": [1] * positives + [0] * negatives,
            "score": np.append(quantiles(positives) + shift, quantiles(negatives)),
            "marked": np.arange(positives + negatives) < found * positives,
        }
    )
    people["score"] = expit(max(shift, 0.01) * (people["score"] - shift / 2))
    people["sex"] = np.where(people.index % 2, "F", "M")
    rows = people.loc[people.index.repeat(films_each)].reset_index(drop=True)
    rows = rows.assign(image_id="i" + rows.index.astype(str), finding="mass")
    # Lesions lie in many places, so that no fixed box finds more than a few.
    left = 20 * (rows.index % places)
    rows = rows.assign(x_min=left, y_min=0, x_max=left + 10, y_max=10)
    lesions = rows[(rows["label"] == 1) & boxed]
    return (
        Cohort(
            rows[["image_id", "patient_id", "sex"]], conform(rows, TRUTH), conform(lesions, BOXES)
        ),
        Predictions(conform(rows, SCORES), conform(rows[rows["marked"]], DETECTIONS)),
    )


def joined(cohort, predictions, findings=("mass",)):
    return TestSet.join(cohort, {"candidate": predictions}, findings)


def fixed_set(**design):
    """Give `fixed_cohort` as a test set, whose one model is called "candidate"."""
    return joined(*fixed_cohort(**design))
