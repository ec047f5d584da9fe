"""Time scoring from DICOM files: `python -m benchmarks.prediction_speed pipelines/nih`.

The study's classifier scores its own internal test films, saved as 12-bit DICOM of 1,024 px.
"""

import os
import sys
import time
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from pydicom import Dataset, uid

from benchmarks import plain_loops
from benchmarks.data_speed import alone
from cxrgate import layout, stats
from cxrgate.config.study import INTERNAL, Study
from cxrgate.hardware import choose_precision
from cxrgate.imaging import read_radiograph
from cxrgate.inference.new_films import Scorer
from cxrgate.models.bundle import Bundle
from cxrgate.tables import Cohort

FILMS, SIDE, LEVELS = 256, 1024, 4096


def write_dicom(source: Path, path: Path) -> Path:
    pixels = np.asarray(Image.fromarray(read_radiograph(source)).resize((SIDE, SIDE))).clip(0, 1)
    film = Dataset()
    film.SOPClassUID = uid.ComputedRadiographyImageStorage
    film.WindowCenter, film.WindowWidth = LEVELS // 2, LEVELS
    film.set_pixel_data(np.rint(pixels * (LEVELS - 1)).astype(np.uint16), "MONOCHROME2", 12)
    film.save_as(path, enforce_file_format=True)
    return path


def classifier_at(precision: str) -> Bundle:
    bundle = Bundle.load(layout.BUNDLES / "chexnet")
    bundle.network.config = bundle.network.config.model_copy(
        update={"prediction_precision": precision}
    )
    return bundle


def ours(files: list[Path], precision: str) -> tuple[float, np.ndarray]:
    """This draws Grad-CAM's boxes too, which the plain loop is spared."""
    scorer, started = Scorer(classifier_at(precision)), time.perf_counter()
    batches = scorer.score({path.name: path for path in files})
    scores = np.concatenate([output.predictions.scores["score"] for _, output in batches])
    return time.perf_counter() - started, scores.reshape(len(files), -1)


def plain(files: list[Path], precision: str, like_ours: bool) -> tuple[float, np.ndarray]:
    network = classifier_at(precision).network
    if not like_ours:
        network.to(memory_format=torch.contiguous_format)
    started = time.perf_counter()
    with torch.autocast("cpu", enabled=precision == "bf16"):
        scores = plain_loops.scores_of(network, files)
    return time.perf_counter() - started, scores


def main() -> None:
    study, test = Study.load(layout.PARAMS), Cohort.load(layout.HELD_OUT / INTERNAL)
    images = test.images.sort_values("sha256")[:FILMS]
    labels = test.truth.pivot(index="image_id", columns="finding", values="label")
    labels = labels.loc[images["image_id"], study.findings].to_numpy(bool)
    native = choose_precision("auto", torch.device("cpu"))

    def mean_auc(scores: np.ndarray) -> float:
        return fmean(stats.delong(*pair).value for pair in zip(labels.T, scores.T, strict=True))

    with TemporaryDirectory() as scratch:
        files = [
            write_dicom(study.sources[film.cohort] / film.path, Path(scratch, film.sha256))
            for film in images.itertuples()
        ]
        (usual, expected), _ = alone(plain, files, "fp32", False)
        (alike, _), _ = alone(plain, files, native, True)
        results = {precision: alone(ours, files, precision)[0] for precision in ("fp32", "bf16")}
    for precision, (seconds, scores) in results.items():
        print(
            f"{precision}: {len(files) / seconds:.1f} films a second, "
            f"{usual / seconds:.2f} times the plain loop's; "
            f"mean AUC differs by {abs(mean_auc(scores) - mean_auc(expected)):.4f}"
        )
    print(f"Native {native}: {alike / results[native][0]:.2f} times at equal precision and format")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    main()
