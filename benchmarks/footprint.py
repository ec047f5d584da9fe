"""Memory as a cohort grows tenfold, and the time to start: `python -m benchmarks.footprint`.

Films are synthetic, and the network is tiny, so that the cohort's own cost stands out.
"""

import subprocess
import sys
import timeit
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.data_speed import alone
from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_file
from cxrgate.data.findings import DEFAULT_FINDINGS
from cxrgate.data.tables import BOXES, TRUTH, conform
from cxrgate.datasets.pixels import ImageDataset, PixelStore
from cxrgate.models.config import ModelConfig
from cxrgate.runtime.hardware import keep_freed_memory

FILMS, SIZE, VALIDATION_FILMS = 5000, 256, 32
CONFIG = ModelConfig(
    architecture="chexnet",
    backbone="test_resnet",
    pretrained=False,
    size=SIZE,
    recipe={"steps": 10, "validations": 1},
)


def pack(folder: Path) -> list[str]:
    random, files = np.random.default_rng(0), {}
    for path in (folder / f"{number}.png" for number in range(FILMS)):
        Image.fromarray(random.integers(256, size=(32, 32), dtype=np.uint8)).save(path)
        files[hash_file(path)] = path
    PixelStore(folder).pack(files, [SIZE])
    return list(files)


def train_and_predict(folder: Path, digests: list[str]) -> None:
    from cxrgate.models.network_model import NetworkModel
    from cxrgate.models.predict import predict_dataset
    from cxrgate.runtime.hardware import choose_device
    from cxrgate.training.fit import fit
    from cxrgate.training.loop import Run

    keep_freed_memory()
    rows = np.arange(len(digests))
    images = pd.DataFrame(dict.fromkeys(["image_id", "patient_id", "sha256"], digests))
    images = images.assign(
        width=32, height=32, split=np.where(rows < VALIDATION_FILMS, "validation", "train")
    )
    labels = images[["image_id"]].assign(**dict.fromkeys(DEFAULT_FINDINGS, rows % 2))
    truth = conform(labels.melt("image_id", None, "finding", "label"), TRUTH)
    films = ImageDataset(Cohort(images, truth, conform([], BOXES)), PixelStore(folder), SIZE)
    fitted = fit(CONFIG, films, DEFAULT_FINDINGS, 0, Run("m", choose_device("cpu")))
    predict_dataset(NetworkModel(fitted.network, DEFAULT_FINDINGS), films)


if __name__ == "__main__":
    command = [Path(sys.executable).with_name("cxrgate"), "--help"]
    times = timeit.repeat(lambda: subprocess.check_output(command), number=1, repeat=5)
    print(f"cxrgate --help: {median(times):.2f} s")
    with TemporaryDirectory() as name:
        digests, _ = alone(pack, Path(name))
        for count in (FILMS // 10, FILMS):
            _, peak = alone(train_and_predict, Path(name), digests[:count])
            pixels = count * SIZE**2 / 1e9
            print(f"Training and scoring {count:,} films, {pixels:.2f} GB of pixels: {peak:.2f} GB")
